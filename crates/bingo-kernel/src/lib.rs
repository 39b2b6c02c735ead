//! The session machine of bingo and the actor that drives it
