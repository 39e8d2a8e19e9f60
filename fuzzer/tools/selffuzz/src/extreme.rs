//! A mutation that replaces a number in a text with an extreme one, which byte-level mutations seldom achieve.

use fastrand::Rng;

const EXTREMES: &str = "0 -1 -0.0 0.1 1e-320 1e308 -1e308 1e999 255 65536 2147483647 -2147483648 4294967295 \
    9223372036854775807 -9223372036854775808 18446744073709551615 170141183460469231731687303715884105727 9999";

pub fn put_extreme(input: &mut Vec<u8>, rng: &mut Rng) {
    let is_start = |&at: &usize| input[at].is_ascii_digit() && (at == 0 || !input[at - 1].is_ascii_digit());
    let Some(start) = rng.choice((0..input.len()).filter(is_start).collect::<Vec<_>>()) else { return };
    let length = input[start..].iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
    let extreme = rng.choice(EXTREMES.split(' ').collect::<Vec<_>>()).unwrap_or_default();
    input.splice(start..start + length, extreme.bytes());
}
