//! Random calls, a person's edits, kills, rewinds and redos, against a model of what must result.

use std::process::Stdio;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use super::{Project, Tree};
use crate::commands::write;
use crate::support::bash;

fn call(rng: &mut Rng) -> Value {
    let mut path = || ["a", "b", "d", "d/a", "d/e", "d/e/a"][rng.usize(..6)];
    let (one, other, n) = (path(), path(), rng.u32(..));
    bash(&match rng.u8(..8) {
        0 => return write(&format!("made/{n}"), "made"),
        1 => format!("rm -rf {one}"),
        2 => format!("mv {one} {other}"),
        3 => format!("mkdir -p {one}"),
        4 => format!("test -L {one} || chmod 7{}{} {one}", n % 8, n / 8 % 8),
        5 => format!("ln -sfn nowhere {one}"),
        6 => format!("sed -i 1s/.*/{n}/ shared"),
        _ => format!("test -L {one} || echo {n} >>{one}"),
    })
}

struct Game {
    project: Project,
    /// The session's part of the tree before each turn.
    turns: Vec<Tree>,
    /// The turns and the tree before each rewind that can be undone.
    rewound: Vec<(Vec<Tree>, Tree)>,
    /// What the person has added to `mine` and to the end of `shared`.
    added: String,
}

impl Game {
    /// Checks the person's part on the way.
    fn sessions_part(&self) -> Tree {
        let mut tree = self.project.tree();
        assert_eq!(
            tree.remove("mine".as_ref() as &std::path::Path).unwrap().1,
            self.added.as_bytes()
        );
        let shared = &mut tree.get_mut("shared".as_ref() as &std::path::Path).unwrap().1;
        *shared = shared
            .strip_suffix(self.added.as_bytes())
            .expect("a line of the person's is lost")
            .to_vec();
        tree
    }

    fn turn(&mut self, calls: &[Value]) {
        self.turns.push(self.sessions_part());
        self.rewound.clear();
        self.project.turn(calls);
    }

    fn rewind(&mut self, rng: &mut Rng) {
        let turn = rng.usize(..self.turns.len());
        let command = format!("/rewind {}", turn + 1);
        self.rewound.push((self.turns.clone(), self.sessions_part()));
        let mut killed = self.project.slash(&command).stdout(Stdio::null()).spawn().unwrap();
        thread::sleep(Duration::from_millis(rng.u64(..150)));
        killed.kill().unwrap();
        killed.wait().unwrap();
        // The header is a line too.
        if self.project.say("/rewind list").lines().count() > turn + 1 {
            self.project.say(&command);
        }
        assert_eq!(self.sessions_part(), self.turns[turn]);
        self.turns.truncate(turn);
    }
}

#[test]
fn the_tree_is_restored_exactly_and_no_edit_of_the_persons_is_lost() {
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        // Half of the projects are large enough to be followed by the kernel's notices.
        let project = Project::new(&format!(
            "seq 9 >shared; touch mine; echo a >a; mkdir d pad; cd pad; touch $(seq {})",
            1 + seed % 2 * 400
        ));
        let mut game =
            Game { project, turns: Vec::new(), rewound: Vec::new(), added: String::new() };
        for step in 0..20 {
            let kind = rng.u8(..10);
            println!("seed {seed}, step {step}: {kind}");
            let calls = Vec::from_iter((0..4).map(|_| call(&mut rng)));
            match kind {
                0 | 1 => {
                    game.project.shell(&format!("echo mine-{step} | tee -a mine >>shared"));
                    game.added += &format!("mine-{step}\n");
                }
                2 => {
                    game.turn(
                        &[&calls[..], &[bash("rm -rf d; echo late >b; kill -9 $PPID; sleep 9")]]
                            .concat(),
                    );
                    // Until the next checkpoint, nothing tells a person's edit from that command's.
                    if rng.bool() { game.turn(&calls) } else { game.rewind(&mut rng) }
                }
                3..=5 if !game.turns.is_empty() => game.rewind(&mut rng),
                6 | 7 if let Some((turns, tree)) = game.rewound.pop() => {
                    game.project.say("/redo");
                    assert_eq!(game.sessions_part(), tree);
                    game.turns = turns;
                }
                _ => game.turn(&calls),
            }
        }
    }
}
