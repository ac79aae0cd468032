//! Packing other software: from a first recipe to its image.

mod examples;
mod image;
mod nested;
mod rust;
mod shell;
mod signed_image;
mod standard;
mod sycl;
mod updates;
mod whisper;
