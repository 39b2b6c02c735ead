//! `mkdir`, `touch`, `mv` and `cp`, in the forms in which their words say all that they do.

use std::path::{Path, PathBuf};

use bingo_sdk::Effect;

use crate::paths;

/// What the command reads and writes in `folder`, if that is certain.
pub(crate) fn filing(argv: &[String], folder: &Path) -> Option<Vec<Effect>> {
    let (program, arguments) = argv.split_first()?;
    let (options, operands): (Vec<_>, Vec<_>) =
        arguments.iter().partition(|word| word.starts_with('-'));
    let is_plain = |word: &&String| {
        !word.is_empty() && !word.contains(['$', '`', '*', '?', '[', '{', '~', '\\', '('])
    };
    if !operands.iter().all(is_plain)
        || options.iter().any(|it| !["-p", "-v", "-n"].contains(&it.as_str()))
    {
        return None;
    }
    // To move a link is not to move what it leads to.
    let place =
        |word: &&String| (!folder.join(word).is_symlink()).then(|| paths::resolve(folder, word));
    let places: Vec<PathBuf> = operands.iter().map(place).collect::<Option<_>>()?;
    match (program.as_str(), places.split_last()?) {
        ("mkdir" | "touch", _) => {
            Some(places.into_iter().map(|path| Effect::Write { path }).collect())
        }
        ("cp" | "mv", (destination, sources @ [_, ..])) => {
            let mut effects = Vec::new();
            for source in sources {
                // A folder may hold secret files, or ones that decide what runs.
                if !source.is_file() {
                    return None;
                }
                effects.push(Effect::Read { path: source.clone() });
                effects.extend((program == "mv").then(|| Effect::Write { path: source.clone() }));
                // An earlier command of the line may make a folder of the destination.
                let inside = paths::resolve(destination, source.file_name()?);
                // What it would overwrite may have no checkpoint.
                if destination.is_file() || inside.exists() {
                    return None;
                }
                effects.extend([destination.clone(), inside].map(|path| Effect::Write { path }));
            }
            Some(effects)
        }
        _ => None,
    }
}
