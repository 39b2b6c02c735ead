//! Whether a reply says that the work is done, in English or Chinese.
//!
//! It does if some clause claims so and none admits that work is left. Code, quotations, questions
//! and whatever follows an "if" or a "will" in its sentence claim nothing.

mod chinese;
mod english;
mod shortfall;

pub(crate) use self::shortfall::admits_shortfall;

/// What one clause says.
#[derive(Clone, Copy, PartialEq)]
enum Says {
    Nothing,
    Done,
    Unfinished,
    /// The rest of its sentence is a plan, a condition or hearsay.
    Supposing,
}

pub(crate) fn claims_done(text: &str) -> bool {
    let prose = prose(text);
    let mut words = Vec::new();
    let mut claims = false;
    for sentence in prose.split_inclusive(['.', '!', '?', '\n', '。', '！', '？']) {
        let mut clauses = sentence.split([',', ';', ':', '—', '，', '；', '：']).peekable();
        while let Some(clause) = clauses.next() {
            if clauses.peek().is_none() && clause.ends_with(['?', '？']) {
                break;
            }
            words.clear();
            let pieces = clause.split(|c: char| !c.is_ascii_alphanumeric() && c != '\'');
            words.extend(pieces.filter(|word| !word.is_empty()));
            let says = match english::read(&words) {
                Says::Nothing if !clause.is_ascii() => chinese::read(clause),
                says => says,
            };
            match says {
                Says::Nothing => {}
                Says::Done => claims = true,
                Says::Unfinished => return false,
                Says::Supposing => break,
            }
        }
    }
    claims
}

/// The writer's own words in lower case, with an `x` for each piece of inline code or quotation.
fn prose(text: &str) -> String {
    let mut prose = String::with_capacity(text.len() + 1);
    let mut fence = None;
    for line in text.lines().map(str::trim) {
        let mark = ["```", "~~~"].into_iter().find(|mark| line.starts_with(mark));
        match (fence, mark) {
            (None, Some(_)) => fence = mark,
            (Some(_), _) if mark == fence => fence = None,
            (None, None) if !line.starts_with('>') => {
                for (index, piece) in line.split(['`', '"', '“', '”', '「', '」']).enumerate()
                {
                    prose += if index % 2 == 0 { piece } else { " x " };
                }
                prose.push('\n');
            }
            _ => {}
        }
    }
    prose.make_ascii_lowercase();
    if prose.contains('’') { prose.replace('’', "'") } else { prose }
}
