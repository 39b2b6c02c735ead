//! A coding agent whose every session is one ordered stream of frames
