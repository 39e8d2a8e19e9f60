#![forbid(unsafe_code)]

fn main() {
    let dearer = shop_pricing::dearer(shop_macros::same!(7), fastrand::Rng::with_seed(1).u32(..7));
    println!("{dearer} {} {} {}", shop_pricing::shipping(99), env!("SHIPPING"), cfg!(from_config));
}
