//! The headless surface of bingo
