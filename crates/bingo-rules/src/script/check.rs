//! Reads a script before it runs. Rhai would find a misspelt name only when it got there.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rhai::{AST, ASTNode, Expr, FnCallExpr, Position, Stmt};

use super::order::VERBS;
use super::sandbox::ENGINE;
use crate::Fact;
use crate::fact::{RULE_ACTED, TOOL_BEFORE};

const WITHHELD: [&str; 3] = ["print", "debug", "sleep"];

static FUNCTIONS: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let keywords = ["Fn", "call", "curry", "type_of", "is_def_fn", "is_def_var", "is_shared"];
    let names = ENGINE.collect_fn_metadata(None, |it| Some(it.metadata.name.to_string()), true);
    names.into_iter().chain(keywords.map(String::from)).collect()
});

pub(super) struct Flaw {
    pub(super) at: Position,
    pub(super) what: String,
}

/// Gives the types of fact that the script wants, and whether it is a gate.
pub(super) fn check(ast: &AST) -> Result<(BTreeSet<&'static str>, bool), Flaw> {
    let mut reader = Reader { ast, wanted: BTreeSet::new(), objects_at: None };
    let mut flaw = None;
    ast.walk(&mut |path| {
        flaw = reader.visit(path).err();
        flaw.is_none()
    });
    let Reader { wanted, objects_at, .. } = reader;
    let is_loose = |it: &&Stmt| {
        !matches!(it, Stmt::Var(..) | Stmt::Noop(_))
            && !matches!(it, Stmt::Expr(expression) if block_type(expression).is_some())
    };
    let loose = ast.statements().iter().find(is_loose).map(Stmt::position);
    let (at, what) = match (flaw, loose, objects_at) {
        (Some(flaw), ..) => return Err(flaw),
        (_, Some(at), _) => (at, format!("this must be inside a block, as in {}", example())),
        _ if wanted.is_empty() => {
            (Position::NONE, format!("it has no block such as {}", example()))
        }
        (.., Some(at)) if !wanted.contains(TOOL_BEFORE) => (at, too_late()),
        _ => return Ok((wanted, objects_at.is_some())),
    };
    Err(Flaw { at, what })
}

struct Reader<'a> {
    ast: &'a AST,
    wanted: BTreeSet<&'static str>,
    /// Where it asks or denies.
    objects_at: Option<Position>,
}

impl Reader<'_> {
    fn visit(&mut self, path: &[ASTNode]) -> Result<(), Flaw> {
        let Some((node, outer)) = path.split_last() else { return Ok(()) };
        let within = outer.iter().find_map(|node| match node {
            ASTNode::Expr(expression) => block_type(expression),
            _ => None,
        });
        let at = node.position();
        let checked = match node {
            ASTNode::Stmt(Stmt::FnCall(call, _))
            | ASTNode::Expr(Expr::FnCall(call, _) | Expr::MethodCall(call, _)) => {
                self.call(call, at, within)
            }
            ASTNode::Expr(expression) => match block_type(expression) {
                Some(_) if outer.len() > 1 => Err("an `on` block must be at the top level".into()),
                Some(kind) => self.want(kind),
                None => Ok(()),
            },
            _ => Ok(()),
        };
        checked.map_err(|what| Flaw { at, what })
    }

    fn want(&mut self, kind: &str) -> Result<(), String> {
        // What a rule did triggers no rule.
        let offered = Vec::from_iter(Fact::TYPES.iter().copied().filter(|it| *it != RULE_ACTED));
        let known = offered.iter().find(|it| **it == kind).ok_or_else(|| {
            format!(
                "no rule is given a fact of type {kind:?}; the types are {}",
                offered.join(", ")
            )
        })?;
        self.wanted.insert(known);
        Ok(())
    }

    fn call(
        &mut self,
        call: &FnCallExpr,
        at: Position,
        within: Option<&str>,
    ) -> Result<(), String> {
        let name = call.name.as_str();
        if call.is_operator_call() || self.ast.iter_functions().any(|own| own.name == name) {
            return Ok(());
        }
        if WITHHELD.contains(&name) {
            return Err(format!("a rule has no I/O, so no `{name}`; `tell` shows a text"));
        }
        if !FUNCTIONS.contains(name) {
            let actions = VERBS.map(|(name, _)| name).join(", ");
            return Err(format!(
                "there is no action or function `{name}`; the actions are {actions}"
            ));
        }
        if matches!(name, "ask" | "deny") {
            self.objects_at = Some(at);
            if within.is_some_and(|kind| kind != TOOL_BEFORE) {
                return Err(too_late());
            }
        }
        Ok(())
    }
}

/// The type that `expression` names, if it is an `on` block.
fn block_type(expression: &Expr) -> Option<&str> {
    let Expr::Custom(block, _) = expression else { return None };
    let Expr::StringConstant(kind, _) = block.inputs.first()? else { return None };
    Some(kind)
}

fn example() -> String {
    format!("`on {TOOL_BEFORE:?} {{ … }}`")
}

fn too_late() -> String {
    format!("`ask` and `deny` work only in {}", example())
}
