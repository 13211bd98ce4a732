//! CEL rules from catalogs, held to a cost that is known before they run.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};
use std::thread;

use cel::common::ast::{EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::{Context, Env, ExecutionError, Value};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::lenient_version;

const MAX_LENGTH: usize = 4096;
const MAX_NESTING: u16 = 24;
const PARSER_STACK: usize = 16 << 20;
/// In evaluated nodes, for one bundle.
const MAX_COST: u64 = 500_000;
/// In evaluated nodes, for one plan.
const BUDGET: u64 = 10_000_000;
/// A pattern is compiled on every call.
const MATCHES_COST: u64 = 500;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

/// A boolean expression over `properties`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct CelRule {
    pub text: String,
    tree: Arc<IdedExpr>,
}

/// What is left of the budget for rules.
pub(crate) struct Meter(Cell<u64>);

impl Meter {
    pub fn new() -> Self {
        Self(Cell::new(BUDGET))
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() == 0
    }
}

impl CelRule {
    /// An error counts as false, and so does a rule that would cost too much.
    pub fn holds(&self, properties: impl FnOnce() -> Json, meter: &Meter) -> bool {
        if meter.is_spent() {
            return false;
        }
        let properties = properties();
        let cost = cost(&self.tree, widest(&properties) as u64);
        if cost > MAX_COST {
            return false;
        }
        meter.0.set(meter.0.get().saturating_sub(cost));
        let mut context = Context::with_env(ENVIRONMENT.clone());
        context.add_function("semver_compare", semver_compare).is_ok()
            && context.add_variable("properties", properties).is_ok()
            && context.resolve(&self.tree) == Ok(Value::Bool(true))
    }

    /// The strings that the rule compares a `.type` with. Catalogs can look bundles up by those.
    pub fn property_types(&self) -> Vec<&str> {
        let mut types = Vec::new();
        visit(&self.tree, &mut |node| {
            if let Expr::Call(call) = node
                && call.func_name == operators::EQUALS
                && call
                    .args
                    .iter()
                    .any(|arg| matches!(&arg.expr, Expr::Select(select) if select.field == "type"))
            {
                types.extend(call.args.iter().filter_map(|arg| match &arg.expr {
                    Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
                    _ => None,
                }));
            }
        });
        types
    }
}

/// The generated parser takes so much stack for each level that it gets a thread of its own.
fn parse(text: &str) -> Result<IdedExpr, String> {
    let parse = || {
        let tree = ENVIRONMENT.parser().max_recursion_depth(MAX_NESTING).parse(text);
        tree.map_err(|errors| errors.errors.first().map(|error| error.msg.clone()).unwrap_or_default())
    };
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, parse);
        parser.map_err(|error| error.to_string())?.join().unwrap_or_else(|_| Err("the parser gave up".into()))
    })
}

fn semver_compare(left: Value, right: Value) -> Result<i64, ExecutionError> {
    let read = |value: Value| {
        let version = match value {
            Value::String(text) => lenient_version(&text),
            Value::Int(number) => lenient_version(&number.to_string()),
            Value::UInt(number) => lenient_version(&number.to_string()),
            Value::Float(number) => lenient_version(&number.to_string()),
            _ => None,
        };
        version.ok_or_else(|| ExecutionError::function_error("semver_compare", "not a version"))
    };
    Ok(read(left)?.cmp_precedence(&read(right)?) as i64)
}

fn children(node: &Expr) -> Vec<&IdedExpr> {
    fn entry(entry: &EntryExpr) -> Vec<&IdedExpr> {
        match entry {
            EntryExpr::StructField(field) => vec![&field.value],
            EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
        }
    }
    match node {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(it) => {
            vec![&it.iter_range, &it.loop_cond, &it.loop_step, &it.accu_init, &it.result]
        }
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => map.entries.iter().flat_map(|it| entry(&it.expr)).collect(),
        Expr::Struct(message) => message.entries.iter().flat_map(|it| entry(&it.expr)).collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    }
}

fn visit<'a>(tree: &'a IdedExpr, see: &mut impl FnMut(&'a Expr)) {
    see(&tree.expr);
    children(&tree.expr).into_iter().for_each(|child| visit(child, see));
}

fn any_node(tree: &IdedExpr, test: impl Fn(&Expr) -> bool) -> bool {
    let mut found = false;
    visit(tree, &mut |node| found |= test(node));
    found
}

/// Whether the node can make a value larger than its input. Looping over such values again and again is the
/// one way for a short rule to use exponential memory.
fn grows(node: &Expr) -> bool {
    let parts = children(node);
    match node {
        // Macros append to their accumulator, whose name no rule can spell.
        Expr::Call(call) if call.func_name == operators::ADD => {
            !parts.iter().any(|part| matches!(&part.expr, Expr::Ident(name) if name.starts_with('@')))
        }
        Expr::List(_) | Expr::Map(_) | Expr::Struct(_) => {
            parts.len() > 1 && parts.iter().any(|part| !matches!(part.expr, Expr::Literal(_)))
        }
        _ => false,
    }
}

/// An upper bound on the nodes evaluated, if no list or map in the input is wider than `width`.
fn cost(tree: &IdedExpr, width: u64) -> u64 {
    let parts = children(&tree.expr).into_iter().map(|child| cost(child, width));
    match &tree.expr {
        Expr::Comprehension(it) => {
            let mut rounds = 0;
            visit(&it.iter_range, &mut |node| {
                rounds =
                    rounds.max(if let Expr::Ident(_) = node { width } else { children(node).len() as u64 });
            });
            let repeated =
                |(place, part): (usize, u64)| part.saturating_mul(if place == 0 { 1 } else { rounds });
            parts.enumerate().map(repeated).fold(1, u64::saturating_add)
        }
        Expr::Call(call) if call.func_name == "matches" => parts.fold(MATCHES_COST, u64::saturating_add),
        _ => parts.fold(1, u64::saturating_add),
    }
}

fn widest(value: &Json) -> usize {
    match value {
        Json::Array(items) => items.iter().map(widest).fold(items.len(), usize::max),
        Json::Object(fields) => fields.values().map(widest).fold(fields.len(), usize::max),
        _ => 0,
    }
}

impl TryFrom<String> for CelRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("a CEL rule is longer than {MAX_LENGTH} bytes"));
        }
        let tree = parse(&text).map_err(|cause| format!("the CEL rule {text:?} doesn't parse: {cause}"))?;
        if any_node(&tree, |node| matches!(node, Expr::Comprehension(it) if any_node(&it.iter_range, grows)))
        {
            return Err(format!(
                "the CEL rule {text:?} loops over values that it builds, which has no bounded cost"
            ));
        }
        Ok(Self { text, tree: tree.into() })
    }
}

impl From<CelRule> for String {
    fn from(rule: CelRule) -> Self {
        rule.text
    }
}

impl PartialEq for CelRule {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for CelRule {}

impl Hash for CelRule {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}
