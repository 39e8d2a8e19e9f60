fn main() {
    println!("cargo::rustc-env=SHIPPING={}", shop_pricing::shipping(1));
    println!("cargo::rerun-if-changed=build.rs");
}
