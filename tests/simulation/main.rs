//! The real ledger, engine, office and channel rules, on a made-up clock, disk and network.
//!
//! One thread runs it all, and one seed decides everything. A failure prints its seed.
//! `SIM_SEED=17 cargo test --test simulation every_promise` runs that one again and prints what happened,
//! and `SIM_SEEDS=100000` runs more of them, starting at `SIM_FROM`.

// What is made up.
mod disk;
mod network;
mod timeline;

// Who takes part.
mod agent;
mod ama2;
mod bench;
mod callers;
mod fmsg;
mod process;
mod world;

// What must hold.
mod checks;
mod journal;

// The tests.
mod engine;
mod ledger;
mod runs;
mod slots;
