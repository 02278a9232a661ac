//! Histograms, as SVG.

use indicatif::HumanCount;
use maud::{Markup, html};

pub const WIDTH: f64 = 320.0;
pub const HEIGHT: f64 = 120.0;
const MOST_BINS: f64 = 40.0;

/// Bins of a round width. Values beyond them count in the outermost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bins {
    /// The lower edge of the first bin, in bin widths.
    pub first: i64,
    pub count: usize,
    pub width: f64,
}

impl Bins {
    pub fn covering(low: f64, high: f64) -> Self {
        let least = (high - low).max(0.1) / (MOST_BINS - 1.0);
        let decade = 10_f64.powf(least.log10().floor());
        let widths = [1.0, 2.0, 5.0].map(|factor| factor * decade);
        let width = widths.into_iter().find(|&width| width >= least).unwrap_or(10.0 * decade);
        let (first, last) = ((low / width).floor() as i64, (high / width).floor() as i64);
        Self { first, count: (last - first + 1).max(10) as usize, width }
    }

    fn edge(&self, bin: usize) -> String {
        let decimals = (-self.width.log10().floor()).max(0.0) as usize;
        format!("{:.decimals$}", (self.first + bin as i64) as f64 * self.width).replace('-', "−")
    }
}

pub struct Histogram {
    pub title: &'static str,
    pub unit: &'static str,
    pub median: f64,
    pub bins: Bins,
    pub counts: Vec<u64>,
}

pub fn histogram(Histogram { title, unit, median, bins, counts }: &Histogram) -> Markup {
    let tallest = counts.iter().copied().max().unwrap_or(0).max(1);
    let (step, every) = (WIDTH / bins.count as f64, if bins.count > 25 { 10 } else { 5 });
    let x = |bin: usize| format!("{:.1}", bin as f64 * step);
    let ticks = (0..=bins.count).filter(|&bin| (bins.first + bin as i64) % every == 0);
    html! {
        figure.chart {
            figcaption {
                strong { (title) }
                small { (unit) " · median " (format!("{median:.2}").replace('-', "−")) }
            }
            svg viewBox={ "-16 -16 " (WIDTH + 32.0) " " (HEIGHT + 36.0) } role="img" aria-label=(title) {
                line.grid x2=(WIDTH) {}
                text x="0" y="-5" { (HumanCount(tallest)) }
                @for (bin, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
                    // One odd clip among a million still shows.
                    @let height = (HEIGHT * count as f64 / tallest as f64).max(1.5).round();
                    rect x=(x(bin)) y=(HEIGHT - height) width=(format!("{:.1}", step - 1.0)) height=(height) {
                        title { (bins.edge(bin)) " to " (bins.edge(bin + 1)) ": " (HumanCount(count)) }
                    }
                }
                line y1=(HEIGHT) x2=(WIDTH) y2=(HEIGHT) {}
                @for bin in ticks {
                    text x=(x(bin)) y=(HEIGHT + 15.0) text-anchor="middle" { (bins.edge(bin)) }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bins_have_round_edges_and_hold_both_ends() {
        assert_eq!(Bins::covering(0.3, 28.0), Bins { first: 0, count: 29, width: 1.0 });
        let bins = Bins::covering(-1.23, -0.07);
        assert_eq!([bins.edge(0), bins.edge(bins.count)], ["−1.25", "−0.05"]);
    }
}
