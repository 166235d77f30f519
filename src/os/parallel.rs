//! Spreading work that waits for the kernel, such as reading folders, over a few threads.

const MOST_THREADS: usize = 8;

/// The results are in the order of `items`.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    std::thread::scope(|scope| {
        let mut parts = items.chunks(items.len().div_ceil(threads).max(1));
        let own = parts.next().unwrap_or_default();
        let others = Vec::from_iter(parts.map(|part| scope.spawn(|| Vec::from_iter(part.iter().map(&work)))));
        let mut results = Vec::from_iter(own.iter().map(&work));
        results.extend(others.into_iter().flat_map(|thread| thread.join().expect("the work does not panic")));
        results
    })
}
