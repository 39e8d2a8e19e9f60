//! The comparisons of a rule, and their values.
//!
//! An expression has any number of values. None means that a record lacks the field, and then the comparison
//! says nothing. Several come from `[*]` or from `all`: they go in pairs with as many, or each with a single one.

use std::cmp::Ordering;
use std::fmt;

use spanfuzz_ir::{Text, Value};

use crate::record::Path;

/// Numbers with fractions are equal if they differ by no more than this share.
const TOLERANCE: f64 = 1e-9;

#[derive(Clone, Debug)]
pub(super) struct Condition {
    pub written: String,
    pub left: Expression,
    /// The orders of left and right in which it holds.
    pub holds_if: &'static [Ordering],
    pub right: Expression,
}

#[derive(Clone, Debug)]
pub(super) enum Expression {
    Literal(Datum),
    Field(Field),
    Arithmetic(Box<Expression>, char, Box<Expression>),
    Sum(Box<Expression>),
    Count(Box<Expression>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Field {
    pub written: String,
    /// A position among the rule's roles.
    pub role: usize,
    pub part: Part,
    pub path: Path,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Part {
    Request,
    Response,
    Query,
    Status,
    /// A `{name}` in the role's operation.
    Segment(String),
}

/// Text that spells a number is that number, since a path has no types and JSON often quotes amounts.
#[derive(Clone, Debug)]
pub(super) enum Datum {
    Whole(i128),
    Real(f64),
    Text(Text),
}

/// Looks up the values of a field. Nothing if it is not known which there are.
pub(super) type Lookup<'a> = &'a dyn Fn(&Field) -> Option<Vec<Datum>>;

impl Condition {
    /// Whether it holds, for each pair of values. Empty if it says nothing.
    pub fn verdicts(&self, lookup: Lookup) -> Vec<bool> {
        let is_about_order =
            self.holds_if.contains(&Ordering::Less) != self.holds_if.contains(&Ordering::Greater);
        let verdict = |left: &Datum, right: &Datum| {
            let unlike = (!is_about_order).then_some(Ordering::Less);
            Some(self.holds_if.contains(&left.compare(right).or(unlike)?))
        };
        let verdicts = || pairwise(&self.left.values(lookup)?, &self.right.values(lookup)?, verdict);
        verdicts().unwrap_or_default()
    }

    pub fn fields(&self) -> Vec<&Field> {
        let mut fields = Vec::new();
        self.left.fields(&mut fields);
        self.right.fields(&mut fields);
        fields
    }
}

impl Expression {
    fn values(&self, lookup: Lookup) -> Option<Vec<Datum>> {
        match self {
            Self::Literal(datum) => Some(vec![datum.clone()]),
            Self::Field(field) => lookup(field),
            Self::Arithmetic(left, sign, right) => {
                pairwise(&left.values(lookup)?, &right.values(lookup)?, |left, right| {
                    left.apply(*sign, right)
                })
            }
            Self::Sum(terms) => Some(vec![
                terms.values(lookup)?.iter().try_fold(Datum::Whole(0), |sum, term| sum.apply('+', term))?,
            ]),
            Self::Count(items) => Some(vec![Datum::Whole(items.values(lookup)?.len() as i128)]),
        }
    }

    fn fields<'a>(&'a self, fields: &mut Vec<&'a Field>) {
        match self {
            Self::Field(field) if !fields.contains(&field) => fields.push(field),
            Self::Literal(_) | Self::Field(_) => {}
            Self::Arithmetic(left, _, right) => {
                [left, right].into_iter().for_each(|side| side.fields(fields))
            }
            Self::Sum(inner) | Self::Count(inner) => inner.fields(fields),
        }
    }
}

fn pairwise<T>(
    left: &[Datum],
    right: &[Datum],
    join: impl Fn(&Datum, &Datum) -> Option<T>,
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

impl Datum {
    pub fn of(value: &Value) -> Self {
        if let Value::Integer(whole) = value {
            return Self::Whole((*whole).into());
        }
        let text = value.to_text();
        let number = text.as_str().filter(|_| Value::number(&text).is_some()).and_then(|spelled| {
            let real = spelled.parse().ok().filter(|real: &f64| real.is_finite());
            spelled.parse().ok().map(Self::Whole).or(real.map(Self::Real))
        });
        number.unwrap_or(Self::Text(text))
    }

    pub fn real(&self) -> Option<f64> {
        match *self {
            Self::Whole(whole) => Some(whole as f64),
            Self::Real(real) => Some(real),
            Self::Text(_) => None,
        }
    }

    /// Nothing for a number and a text.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Whole(one), Self::Whole(other)) => Some(one.cmp(other)),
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
            (Self::Whole(one), '+', Self::Whole(other)) => one.checked_add(*other),
            (Self::Whole(one), '-', Self::Whole(other)) => one.checked_sub(*other),
            (Self::Whole(one), '*', Self::Whole(other)) => one.checked_mul(*other),
            _ => None,
        };
        let (one, other) = (self.real()?, other.real()?);
        let real = match sign {
            '+' => one + other,
            '-' => one - other,
            '*' => one * other,
            _ => one / other,
        };
        exact.map(Self::Whole).or(real.is_finite().then_some(Self::Real(real)))
    }
}

impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(whole) => write!(f, "{whole}"),
            Self::Real(real) => write!(f, "{real}"),
            Self::Text(text) => write!(f, "'{text}'"),
        }
    }
}
