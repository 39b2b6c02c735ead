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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_diffs() {
        let corpus = [
            "--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@ fn f\n a\n-b\n+é\n\\ No newline at end of file\n",
            "-- a comment\n++ b\n@@ -1 +1 @@\n",
        ];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let text = case.text();
            assert!(classify(&text).map(|(_, line)| line).eq(text.lines()));

            // No line of a file passes for a header when a diff replaces it.
            let count = text.lines().count();
            let mut diff = format!("--- a\n+++ b\n@@ -1,{count} +1,{count} @@\n");
            let mut expected = vec![Kind::File, Kind::File, Kind::Hunk];
            for (sign, kind) in [('-', Kind::Removed), ('+', Kind::Added)] {
                for line in text.lines() {
                    diff.push_str(&format!("{sign}{line}\n"));
                    expected.push(kind);
                }
            }
            diff.push_str("--- next\n");
            expected.push(Kind::File);
            assert_eq!(Vec::from_iter(classify(&diff).map(|(kind, _)| kind)), expected);
        });
    }
}
