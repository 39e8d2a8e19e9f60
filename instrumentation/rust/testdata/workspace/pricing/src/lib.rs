/// ```
/// assert_eq!(shop_pricing::shipping(50), 0);
/// ```
pub fn shipping(total: u32) -> u32 {
    if total < 50 { 5 } else { 0 }
}

pub fn dearer<T: Ord>(one: T, other: T) -> T {
    if one > other { one } else { other }
}

#[test]
fn small_orders_pay() {
    assert_eq!(shipping(49), 5);
}
