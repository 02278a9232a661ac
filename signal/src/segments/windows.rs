//! Windows of one length.

use super::Segment;

/// The tolerance in comparing times: less than any sample, and more than the rounding in a sum of times.
const SLACK: f64 = 1e-7;

/// Windows of `seconds` at every `stride`, until one reaches `total`, where it is cut short.
pub fn fixed_windows(total: f64, seconds: f64, stride: f64) -> impl Iterator<Item = Segment> {
    let start = move |n: u32| f64::from(n) * stride;
    // Written so, one window ends exactly where the next starts if they do not overlap.
    let end = move |n: u32| (f64::from(n) + seconds / stride) * stride;
    let is_needed =
        move |&n: &u32| start(n) < total - SLACK && (n == 0 || end(n - 1) < total - SLACK);
    (0..).take_while(is_needed).map(move |n| Segment { start: start(n), end: total.min(end(n)) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn windows(total: f64, seconds: f64, stride: f64) -> Vec<(f64, f64)> {
        fixed_windows(total, seconds, stride).map(|window| (window.start, window.end)).collect()
    }

    #[test]
    fn the_last_window_is_the_first_to_reach_the_end() {
        assert_eq!(windows(11.0, 5.0, 5.0), [(0.0, 5.0), (5.0, 10.0), (10.0, 11.0)]);
        assert_eq!(windows(7.0, 5.0, 2.0), [(0.0, 5.0), (2.0, 7.0)]);
        assert_eq!(windows(7.0, 1.0, 4.0), [(0.0, 1.0), (4.0, 5.0)]);
        assert_eq!(windows(0.0, 5.0, 5.0), []);
        // 3 × 0.7 is a little under 2.1.
        assert_eq!(windows(2.1, 0.7, 0.7).len(), 3);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn windows_are_those_of_exact_arithmetic(
            total in 1..3000_u32,
            length in 1..400_u32,
            stride in 1..400_u32,
        ) {
            let seconds = |hundredths: u32| f64::from(hundredths) / 100.0;
            let count = (1 + total.saturating_sub(length).div_ceil(stride)).min(total.div_ceil(stride));
            let found = windows(seconds(total), seconds(length), seconds(stride));
            prop_assert_eq!(found.len(), count as usize);
            for (n, (start, end)) in (0..).zip(found) {
                prop_assert!((start - seconds(n * stride)).abs() < 1e-9);
                prop_assert!((end - seconds(total.min(n * stride + length))).abs() < 1e-9);
            }
        }
    }
}
