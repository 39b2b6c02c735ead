//! The built-in tools and permission policy of bingo
