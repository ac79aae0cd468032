//! Packing other software: from a first recipe to its image.

mod examples;
mod image;
mod nested;
mod shell;
mod standard;
mod updates;
