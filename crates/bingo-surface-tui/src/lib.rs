//! The terminal UI. It is a plain client: it folds frames, sends intents, and works with any host.

mod screen;
mod text;
mod theme;
