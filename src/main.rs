const SPIN_LIMIT: &str = "CANDLE_BARRIER_POOL_SPIN_LIMIT";

fn main() -> std::process::ExitCode {
    // By default the in-process model's threads spin so long that one busy core slows it twentyfold.
    if std::env::var_os(SPIN_LIMIT).is_none() {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var(SPIN_LIMIT, "1000") };
    }
    digress::main()
}
