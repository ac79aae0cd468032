//! Runs the real binary as users do. One test program, so that it is linked once.

mod arc;
mod archives;
mod audit;
mod build;
mod cache;
mod check;

mod family;
mod faults;
mod fetch;
mod formats;
mod fuzz;
mod generate;
mod graph;
mod harness;
mod indexes;
mod layering;
mod limits;
mod lock;
mod outputs;
mod pack;
mod packager;
mod patches;
mod pinning;
mod programs;
mod real;
mod rebuild;
mod recipe;
mod relocation;
mod sandbox;
mod settings;
mod simulation;
mod snapshots;
