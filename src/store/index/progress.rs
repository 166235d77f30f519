//! Tells a waiting user how far the index has got.

/// Less than this is read in about a tenth of a second, which needs no report.
const LEAST_BYTES: usize = 4 * 1024 * 1024;
/// Enough for a smooth count, and too few to slow the work.
const MOST_REPORTS: usize = 50;

/// Takes the bytes of journals that have been read, and the bytes that there are to read.
pub type OnProgress<'a> = &'a dyn Fn(usize, usize);

pub struct Progress<'a> {
    report: OnProgress<'a>,
    done: usize,
    total: usize,
    next_report_at: usize,
}

impl<'a> Progress<'a> {
    pub fn new(total: usize, report: OnProgress<'a>) -> Self {
        Self { report, done: 0, total, next_report_at: 0 }
    }

    pub fn advance(&mut self, bytes: usize) {
        // A journal may have grown since the total was taken.
        self.done = self.total.min(self.done + bytes);
        if self.total >= LEAST_BYTES && self.done >= self.next_report_at {
            (self.report)(self.done, self.total);
            self.next_report_at = self.done + self.total.div_ceil(MOST_REPORTS);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn only_much_work_is_reported_and_only_so_often() {
        let cases = [(LEAST_BYTES - 1, 0), (LEAST_BYTES, MOST_REPORTS), (10 * LEAST_BYTES, MOST_REPORTS)];
        for (total, count) in cases {
            let reports = RefCell::new(Vec::new());
            let report = |done, _| reports.borrow_mut().push(done);
            let mut progress = Progress::new(total, &report);
            for _ in 0..2 * total / 1000 {
                progress.advance(1000);
            }
            let reports = reports.into_inner();
            assert_eq!(reports.len(), count);
            assert!(reports.is_sorted() && reports.iter().all(|done| *done <= total));
        }
    }
}
