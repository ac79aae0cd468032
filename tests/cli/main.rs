//! Runs the real binary as users do. One test program, so that it is linked once.

mod archives;
mod audit;
mod build;
mod cache;
mod check;
mod deploy;
mod family;
mod faults;
mod fetch;
mod formats;
mod fuzz;
mod generate;
mod harness;
mod indexes;
mod limits;
mod lock;
mod outputs;
mod pack;
mod patches;
mod pinning;
mod programs;
mod real;
mod rebuild;
mod recipe;
mod relocation;
mod sandbox;
