//! How a run ended, and the exit code that says so.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Done,
    /// stderr has said why, unless it is that the reader of stdout left.
    Failed,
    /// The input was a command that cannot be used in that way, or a file of the set-up is wrong.
    Misused,
    /// The turn ended with no whole answer: the reply was cut, refused or empty.
    NoAnswer,
    Interrupted,
}

impl Ending {
    /// The model had its last word, so what it said is printed.
    pub(crate) fn is_completed(self) -> bool {
        matches!(self, Self::Done | Self::NoAnswer)
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::Misused => 2,
            Self::NoAnswer => 3,
            Self::Interrupted => 130,
        }
    }
}
