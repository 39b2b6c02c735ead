//! What each line of a unified diff is.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    File,
    Hunk,
    Added,
    Removed,
    Kept,
    Remark,
}

pub fn classify(text: &str) -> impl Iterator<Item = (Kind, &str)> {
    // Inside a hunk, `--- a` is a removed line that began with two dashes. So this counts the
    // lines that the hunk has left, on its old and its new side together.
    let mut remaining = 0_usize;
    text.lines().map(move |line| {
        let (kind, sides) = match line.as_bytes() {
            [b'@', b'@', ..] => {
                let length = |range: &str| range.split_once(',').map_or(Ok(1), |it| it.1.parse());
                let lengths = line.split(' ').skip(1).take(2).flat_map(length);
                remaining = lengths.fold(0, usize::saturating_add);
                (Kind::Hunk, 0)
            }
            [b'-', b'-', b'-', b' ', ..] | [b'+', b'+', b'+', b' ', ..] if remaining == 0 => {
                (Kind::File, 0)
            }
            [b'+', ..] => (Kind::Added, 1),
            [b'-', ..] => (Kind::Removed, 1),
            [b'\\', ..] => (Kind::Remark, 0),
            _ => (Kind::Kept, 2),
        };
        remaining = remaining.saturating_sub(sides);
        (kind, line)
    })
}
