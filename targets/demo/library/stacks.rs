//! Finds a place in the closed stacks from its five numbers: wing, floor, aisle, bay and shelf.
//!
//! Each number picks one of 16 handlers from a table, and only one handler leads on. No comparison
//! gives the way away, but each level is a function, and so an edge that tells a fuzzer it is closer.

use crate::{Json, Outcome, Reply};

type Place = [usize; 5];
type Handler = fn(Place) -> Outcome;

static WINGS: [Handler; 16] = table(11, wing);
static FLOORS: [Handler; 16] = table(6, floor);
static AISLES: [Handler; 16] = table(13, aisle);
static BAYS: [Handler; 16] = table(9, bay);
static SHELVES: [Handler; 16] = table(5, shelf);

const fn table(number: usize, handler: Handler) -> [Handler; 16] {
    let mut handlers = [vacant as Handler; 16];
    handlers[number] = handler;
    handlers
}

pub fn locate(body: &Json) -> Outcome {
    let numbers = body.list("place")?.iter().map(|item| match item {
        Json::Integer(number) => Some(number.rem_euclid(16) as usize),
        _ => None,
    });
    let place = numbers.collect::<Option<Vec<_>>>().and_then(|numbers| Place::try_from(numbers).ok());
    let place = place.ok_or_else(|| Reply::error(400, "place must be five integers"))?;
    WINGS[place[0]](place)
}

fn vacant(_: Place) -> Outcome {
    Ok((200, Json::object([("holds", "nothing".into())])))
}

fn wing(place: Place) -> Outcome {
    FLOORS[place[1]](place)
}

fn floor(place: Place) -> Outcome {
    AISLES[place[2]](place)
}

fn aisle(place: Place) -> Outcome {
    BAYS[place[3]](place)
}

fn bay(place: Place) -> Outcome {
    SHELVES[place[4]](place)
}

/// Planted: the one shelf in use.
fn shelf(_: Place) -> Outcome {
    Err(Reply::error(500, "the rare books shelf has no inventory"))
}
