//! The CPU-bound routes, which `../../handlers.py` describes.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::StatusCode;

const MAX_WAIT: Duration = Duration::from_secs(60);
/// A longer line would keep `distance` busy for seconds.
const MAX_LINE: usize = 4096;

type Reply = Result<String, StatusCode>;

pub async fn wait(body: String) -> Reply {
    let milliseconds = body.parse().map_err(|_| StatusCode::BAD_REQUEST)?;
    tokio::time::sleep(MAX_WAIT.min(Duration::from_millis(milliseconds))).await;
    Ok(body)
}

struct Parser<'a> {
    text: &'a [u8],
    at: usize,
    x: u32,
    has_failed: bool,
}

pub async fn parse(body: Bytes) -> Reply {
    let mut total = 0_u32;
    for x in 0..20 {
        let mut parser = Parser { text: &body, at: 0, x, has_failed: false };
        total = total.wrapping_add(parser.sum());
        if parser.has_failed || parser.at < body.len() {
            return Err(StatusCode::BAD_REQUEST);
        }
    }
    Ok(total.to_string())
}

impl Parser<'_> {
    /// Skips spaces, and returns 0 at the end.
    fn peek(&mut self) -> u8 {
        while self.at < self.text.len() {
            if self.text[self.at] != b' ' {
                return self.text[self.at];
            }
            self.at += 1;
        }
        0
    }

    fn sum(&mut self) -> u32 {
        let mut value = self.product();
        loop {
            match self.peek() {
                b'+' => {
                    self.at += 1;
                    value = value.wrapping_add(self.product());
                }
                b'-' => {
                    self.at += 1;
                    value = value.wrapping_sub(self.product());
                }
                _ => return value,
            }
        }
    }

    fn product(&mut self) -> u32 {
        let mut value = self.factor();
        while self.peek() == b'*' {
            self.at += 1;
            value = value.wrapping_mul(self.factor());
        }
        value
    }

    fn factor(&mut self) -> u32 {
        let mut value = 0_u32;
        match self.peek() {
            b'x' => {
                self.at += 1;
                value = self.x;
            }
            b'(' => {
                self.at += 1;
                value = self.sum();
                self.has_failed |= self.peek() != b')';
                self.at += 1;
            }
            b'0'..=b'9' => {
                while let Some(digit @ b'0'..=b'9') = self.text.get(self.at) {
                    value = value.wrapping_mul(10).wrapping_add(u32::from(digit - b'0'));
                    self.at += 1;
                }
            }
            _ => self.has_failed = true,
        }
        value
    }
}

pub async fn sort(body: String) -> Reply {
    let mut seed: u32 = body.parse().map_err(|_| StatusCode::BAD_REQUEST)?;
    let mut numbers = vec![0; 20_000];
    for number in &mut numbers {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        *number = seed >> 8;
    }
    quicksort(&mut numbers);
    let mut checksum = 0_u32;
    for (position, number) in (0_u32..).zip(numbers) {
        checksum = checksum.wrapping_add(position.wrapping_mul(number));
    }
    Ok(checksum.to_string())
}

fn quicksort(numbers: &mut [u32]) {
    if numbers.len() < 2 {
        return;
    }
    let pivot = numbers[numbers.len() / 2];
    let (mut low, mut end) = (0, numbers.len());
    while low < end {
        while numbers[low] < pivot {
            low += 1;
        }
        while numbers[end - 1] > pivot {
            end -= 1;
        }
        if low < end {
            numbers.swap(low, end - 1);
            low += 1;
            end -= 1;
        }
    }
    quicksort(&mut numbers[..end]);
    quicksort(&mut numbers[low..]);
}

pub async fn distance(body: String) -> Reply {
    match body.split_once('\n') {
        Some((first, second)) if first.len().max(second.len()) <= MAX_LINE => {
            Ok(edit_distance(first.as_bytes(), second.as_bytes()).to_string())
        }
        _ => Err(StatusCode::BAD_REQUEST),
    }
}

fn edit_distance(first: &[u8], second: &[u8]) -> u32 {
    let mut above: Vec<u32> = (0..=second.len() as u32).collect();
    let mut row = above.clone();
    for (i, a) in (1..).zip(first) {
        row[0] = i;
        for (j, b) in second.iter().enumerate() {
            let mut best = above[j];
            if a != b {
                best += 1;
            }
            if above[j + 1] + 1 < best {
                best = above[j + 1] + 1;
            }
            if row[j] + 1 < best {
                best = row[j] + 1;
            }
            row[j + 1] = best;
        }
        std::mem::swap(&mut above, &mut row);
    }
    above[second.len()]
}
