//! The JSON-RPC surface of bingo
