//! Loopback stand-ins for the peers of clawpost.
