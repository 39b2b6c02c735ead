//! Model vendors' wires for bingo
