//! The part of GitHub's expressions that the templates use, which covers GitLab's `rules:if` too.

use std::collections::BTreeMap;

use serde_json::Value;

/// The value of each name. Any other is empty, as a missing variable or secret is.
pub type Context = BTreeMap<String, String>;

pub fn context<const N: usize>(pairs: [(&str, &str); N]) -> Context {
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

/// Replaces each `${{ … }}`.
pub fn expand(template: &Value, context: &Context) -> String {
    let template = text(template);
    let mut parts = template.split("${{");
    let start = parts.next().unwrap().to_owned();
    parts.fold(start, |expanded, part| {
        let (expression, rest) = part.split_once("}}").unwrap();
        expanded + &text(&evaluate(expression, context)) + rest
    })
}

/// Whether a job or a step with this `if` runs.
pub fn holds(condition: &Value, context: &Context) -> bool {
    let Some(condition) = condition.as_str() else { return true };
    is_true(&evaluate(condition.trim_start_matches("${{").trim_end_matches("}}"), context))
}

fn evaluate(expression: &str, context: &Context) -> Value {
    let mut parser = Parser { rest: expression, context };
    let value = parser.either();
    assert_eq!(parser.rest.trim(), "", "cannot read `{expression}`");
    value
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn is_true(value: &Value) -> bool {
    *value != false && *value != ""
}

struct Parser<'a> {
    rest: &'a str,
    context: &'a Context,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, ends: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// `||` and `&&` give one of their operands.
    fn either(&mut self) -> Value {
        let left = self.both();
        let right = self.eat("||").then(|| self.either());
        right.filter(|_| !is_true(&left)).unwrap_or(left)
    }

    fn both(&mut self) -> Value {
        let left = self.comparison();
        let right = self.eat("&&").then(|| self.both());
        right.filter(|_| is_true(&left)).unwrap_or(left)
    }

    fn comparison(&mut self) -> Value {
        let left = self.operand();
        match ["==", "!="].into_iter().find(|operator| self.eat(operator)) {
            Some(operator) => {
                let is_same = text(&left).eq_ignore_ascii_case(&text(&self.operand()));
                (is_same == (operator == "==")).into()
            }
            None => left,
        }
    }

    fn operand(&mut self) -> Value {
        if self.eat("!") {
            return (!is_true(&self.operand())).into();
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) {
            let literal = self.until(|it| quote.contains(it));
            assert!(self.eat(quote));
            return literal.into();
        }
        self.eat("");
        let name = self.until(|it| !it.is_ascii_alphanumeric() && !"._-$".contains(it));
        if !self.eat("(") {
            return self
                .context
                .get(name.trim_start_matches('$'))
                .map_or("", String::as_str)
                .into();
        }
        let mut arguments = Vec::new();
        while !self.eat(")") {
            arguments.push(self.either());
            assert!(self.eat(",") || self.rest.trim_start().starts_with(')'), "{}", self.rest);
        }
        match (name, &arguments[..]) {
            ("", [inner]) => inner.clone(),
            ("cancelled", []) => false.into(),
            ("format", [form, word]) => text(form).replace("{0}", &text(word)).into(),
            ("startsWith", [whole, start]) => {
                text(whole).to_lowercase().starts_with(&text(start).to_lowercase()).into()
            }
            _ => panic!("there is no function `{name}` of {arguments:?}"),
        }
    }
}
