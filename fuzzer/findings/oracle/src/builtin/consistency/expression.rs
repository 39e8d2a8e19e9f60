//! The comparisons of a rule, and their evaluation.
//!
//! An expression has any number of values. If a record lacks a field, the comparison has no result. `[*]` and `all`
//! give several values, which are combined pairwise with as many values, or each with a single value.

use std::cmp::Ordering;
use std::fmt;

use spanfuzz_ir::{Text, TreePath, Value};

/// Floating-point numbers are equal if their relative difference is at most this.
const TOLERANCE: f64 = 1e-9;

#[derive(Clone, Debug)]
pub(super) struct Condition {
    pub source: String,
    pub left: Expression,
    /// The orderings of `left` and `right` for which the condition is true.
    pub accepted_orderings: &'static [Ordering],
    pub right: Expression,
}

#[derive(Clone, Debug)]
pub(super) enum Expression {
    Literal(Operand),
    Field(Field),
    Arithmetic(Box<Expression>, char, Box<Expression>),
    Sum(Box<Expression>),
    Count(Box<Expression>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Field {
    pub source: String,
    /// A position among the rule's roles.
    pub role: usize,
    pub part: FieldSource,
    pub path: TreePath,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum FieldSource {
    Request,
    Response,
    Query,
    Status,
    /// A `{name}` in the role's operation.
    Segment(String),
}

/// Text that looks like a number is treated as that number, because paths have no types and JSON often quotes
/// amounts.
#[derive(Clone, Debug)]
pub(super) enum Operand {
    Integer(i128),
    Real(f64),
    Text(Text),
}

/// Looks up the values of a field. Returns `None` if they are unknown.
pub(super) type Lookup<'a> = &'a dyn Fn(&Field) -> Option<Vec<Operand>>;

impl Condition {
    /// Returns whether the condition holds for each pair of values. The result is empty if it cannot be evaluated.
    pub fn evaluate(&self, lookup: Lookup) -> Vec<bool> {
        let needs_order = self.accepted_orderings.contains(&Ordering::Less)
            != self.accepted_orderings.contains(&Ordering::Greater);
        let holds = |left: &Operand, right: &Operand| match left.compare(right) {
            Some(ordering) => Some(self.accepted_orderings.contains(&ordering)),
            None if needs_order => None,
            // A number and a text are unequal.
            None => Some(!self.accepted_orderings.contains(&Ordering::Equal)),
        };
        let results = || pairwise(&self.left.values(lookup)?, &self.right.values(lookup)?, holds);
        results().unwrap_or_default()
    }

    pub fn fields(&self) -> Vec<&Field> {
        let mut fields = Vec::new();
        self.left.fields(&mut fields);
        self.right.fields(&mut fields);
        fields
    }
}

impl Expression {
    fn values(&self, lookup: Lookup) -> Option<Vec<Operand>> {
        match self {
            Self::Literal(operand) => Some(vec![operand.clone()]),
            Self::Field(field) => lookup(field),
            Self::Arithmetic(left, sign, right) => {
                pairwise(&left.values(lookup)?, &right.values(lookup)?, |left, right| {
                    left.apply(*sign, right)
                })
            }
            Self::Sum(terms) => Some(vec![
                terms
                    .values(lookup)?
                    .iter()
                    .try_fold(Operand::Integer(0), |sum, term| sum.apply('+', term))?,
            ]),
            Self::Count(items) => Some(vec![Operand::Integer(items.values(lookup)?.len() as i128)]),
        }
    }

    fn fields<'a>(&'a self, fields: &mut Vec<&'a Field>) {
        match self {
            Self::Field(field) if !fields.contains(&field) => fields.push(field),
            Self::Literal(_) | Self::Field(_) => {}
            Self::Arithmetic(left, _, right) => {
                left.fields(fields);
                right.fields(fields);
            }
            Self::Sum(inner) | Self::Count(inner) => inner.fields(fields),
        }
    }
}

fn pairwise<T>(
    left: &[Operand],
    right: &[Operand],
    join: impl Fn(&Operand, &Operand) -> Option<T>,
) -> Option<Vec<T>> {
    match (left, right) {
        ([one], many) => many.iter().map(|other| join(one, other)).collect(),
        (many, [one]) => many.iter().map(|other| join(other, one)).collect(),
        _ if left.len() == right.len() => {
            left.iter().zip(right).map(|(left, right)| join(left, right)).collect()
        }
        _ => None,
    }
}

impl Operand {
    pub fn of(value: &Value) -> Self {
        if let Value::Integer(integer) = value {
            return Self::Integer((*integer).into());
        }
        let text = value.to_text();
        if Value::number(&text).is_some()
            && let Some(digits) = text.as_str()
        {
            if let Ok(integer) = digits.parse() {
                return Self::Integer(integer);
            }
            if let Ok(real) = digits.parse::<f64>()
                && real.is_finite()
            {
                return Self::Real(real);
            }
        }
        Self::Text(text)
    }

    pub fn real(&self) -> Option<f64> {
        match *self {
            Self::Integer(integer) => Some(integer as f64),
            Self::Real(real) => Some(real),
            Self::Text(_) => None,
        }
    }

    /// Returns `None` for a number and a text.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(one), Self::Integer(other)) => Some(one.cmp(other)),
            (Self::Text(one), Self::Text(other)) => Some(one[..].cmp(other)),
            _ => {
                let (one, other) = (self.real()?, other.real()?);
                let is_near = (one - other).abs() <= TOLERANCE * one.abs().max(other.abs()).max(1.0);
                if is_near { Some(Ordering::Equal) } else { one.partial_cmp(&other) }
            }
        }
    }

    fn apply(&self, sign: char, other: &Self) -> Option<Self> {
        let exact = match (self, sign, other) {
            (Self::Integer(one), '+', Self::Integer(other)) => one.checked_add(*other),
            (Self::Integer(one), '-', Self::Integer(other)) => one.checked_sub(*other),
            (Self::Integer(one), '*', Self::Integer(other)) => one.checked_mul(*other),
            _ => None,
        };
        let (one, other) = (self.real()?, other.real()?);
        let real = match sign {
            '+' => one + other,
            '-' => one - other,
            '*' => one * other,
            _ => one / other,
        };
        exact.map(Self::Integer).or(real.is_finite().then_some(Self::Real(real)))
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => write!(f, "{integer}"),
            Self::Real(real) => write!(f, "{real}"),
            Self::Text(text) => write!(f, "'{text}'"),
        }
    }
}
