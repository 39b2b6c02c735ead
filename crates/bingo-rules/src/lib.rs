//! Rules with memory: each sees a fact, and the state folded from all the facts before it.
