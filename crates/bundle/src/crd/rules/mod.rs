//! Evaluates a schema's CEL rules and a publisher's expressions, within a budget.

mod libraries;
mod meter;
mod values;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::thread;

use cel::extractors::This;
use cel::{Context, Env, ExecutionError, IdedExpr};
use serde_json::Value;

pub use self::meter::Budget;
use super::pattern::Patterns;

const MAX_RULE_BYTES: usize = 8192;
const MAX_NESTING: u16 = 32;
/// Address space only: pages are not backed until they are touched.
const STACK_BYTES: usize = 256 << 20;

/// CEL's standard library and its string functions. A rule that gets as far as calling what neither these nor
/// [`libraries`] have is left without a verdict.
static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings)
        .expect("the string functions are new to the standard library");
    Arc::new(env)
});

enum Compiled {
    Rule(IdedExpr),
    /// It compares an update with what it replaces, so it says nothing about an object at rest.
    Transition,
    Unusable,
}

/// Compiled rules, by source.
#[derive(Default)]
pub struct Rules(Mutex<HashMap<String, Arc<Compiled>>>);

impl Rules {
    /// Whether a value, which may be a whole `resource`, meets `rule`; or `None` if we cannot tell.
    pub fn holds(
        &self,
        rule: &str,
        (schema, value): (&Value, &Value),
        resource: bool,
        patterns: &Arc<Patterns>,
        budget: &Budget,
    ) -> Option<bool> {
        let compiled = self.compiled(rule);
        let expression = match &*compiled {
            Compiled::Rule(expression) => expression,
            Compiled::Transition => return Some(true),
            Compiled::Unusable => return None,
        };
        budget.spend(rule.len())?;
        let this = values::convert(schema, value, resource)?;
        budget.spend(meter::weight(&this))?;

        match context("self", this, rule.len(), patterns, budget)?.resolve(expression) {
            Ok(cel::Value::Bool(holds)) => Some(holds),
            // Reading a field that is not set fails the rule in the API server too.
            Err(ExecutionError::NoSuchKey(_)) => Some(false),
            _ => None,
        }
    }

    fn compiled(&self, rule: &str) -> Arc<Compiled> {
        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        cache.entry(rule.to_owned()).or_insert_with(|| Arc::new(compile(rule))).clone()
    }
}

/// Evaluates expressions over one variable, all within one budget.
pub struct Expressions {
    name: &'static str,
    value: Value,
    patterns: Arc<Patterns>,
    budget: Budget,
}

impl Expressions {
    pub fn new(name: &'static str, value: Value) -> Self {
        Self { name, value, patterns: Arc::default(), budget: Budget::default() }
    }

    /// Whether the expression parses.
    pub fn check(expression: &str) -> Result<(), String> {
        let parses = with_deep_stack(|| matches!(compile(expression), Compiled::Rule(_)));
        if parses == Some(true) { Ok(()) } else { Err(format!("`{expression}` is not valid CEL")) }
    }

    /// The variable is plain JSON, so that its parts can be passed on as they were written.
    pub fn evaluate(&self, expression: &str) -> Result<Value, String> {
        let evaluate = || {
            let Compiled::Rule(compiled) = compile(expression) else { return None };
            let variable = values::convert(&Value::Null, &self.value, false)?;
            self.budget.spend(expression.len() + meter::weight(&variable))?;
            let context = context(self.name, variable, expression.len(), &self.patterns, &self.budget)?;
            let result = context.resolve(&compiled).map_err(|error| error.to_string());
            Some(result.and_then(|result| result.json().map_err(|error| error.to_string())))
        };
        with_deep_stack(evaluate).flatten().unwrap_or_else(|| Err("it is too costly".into()))
    }
}

/// The cel crate recurses with large frames, so its work gets a stack that fits the deepest rule allowed.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    thread::scope(|scope| {
        thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok()?.join().ok()
    })
}

fn context(
    name: &str,
    variable: cel::Value,
    rule_length: usize,
    patterns: &Arc<Patterns>,
    budget: &Budget,
) -> Option<Context<'static, 'static>> {
    let mut context = Context::with_env(ENV.clone());
    context.add_variable_from_value(name, variable);
    meter::declare(&mut context, budget, rule_length)?;
    libraries::declare(&mut context).ok()?;
    let (known, cost) = (patterns.clone(), budget.clone());
    let find = move |This(text): This<Arc<String>>, pattern: Arc<String>| {
        let found = cost.spend(text.len() * pattern.len() / 16).and_then(|()| known.find(&pattern, &text));
        found.map(Arc::new).ok_or_else(|| ExecutionError::function_error("find", "unusable pattern"))
    };
    context.add_function("find", find).ok()?;
    let (patterns, cost) = (patterns.clone(), budget.clone());
    let matches = move |text: Arc<String>, pattern: Arc<String>| {
        let matched =
            cost.spend(text.len() * pattern.len() / 16).and_then(|()| patterns.matches(&pattern, &text));
        matched.ok_or_else(|| ExecutionError::function_error("matches", "unusable pattern"))
    };
    context.add_function(meter::MATCHES, matches).ok()?;
    Some(context)
}

fn compile(rule: &str) -> Compiled {
    if rule.len() > MAX_RULE_BYTES {
        return Compiled::Unusable;
    }
    match ENV.parser().max_recursion_depth(MAX_NESTING).parse(rule) {
        Ok(expression) if expression.references().has_variable("oldSelf") => Compiled::Transition,
        Ok(mut expression) => {
            meter::instrument(&mut expression);
            Compiled::Rule(expression)
        }
        Err(_) => Compiled::Unusable,
    }
}
