//! Half-precision numbers, which stable Rust lacks.

pub(super) const FRACTION_BITS: u32 = 10;
const LEAST_EXPONENT: i32 = -14;
const SIGN: u16 = 0x8000;
const INFINITY: u16 = 0x7C00;

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The number that the bits stand for.
pub(crate) fn decode(bits: u16) -> f64 {
    let magnitude = match bits & !SIGN {
        INFINITY => f64::INFINITY,
        bits if bits > INFINITY => f64::NAN,
        bits => {
            // A denormal has the exponent of the least normal number, but no leading 1.
            let doublings = (bits >> FRACTION_BITS).saturating_sub(1);
            let digits = bits - (doublings << FRACTION_BITS);
            let exponent = LEAST_EXPONENT + i32::from(doublings) - FRACTION_BITS as i32;
            f64::from(digits) * power_of_two(exponent)
        }
    };
    if bits & SIGN == 0 { magnitude } else { -magnitude }
}

/// The bits of the nearest number, ties to even. `number` is not a NaN.
pub(super) fn encode(number: f64) -> u16 {
    let magnitude = number.abs().min(power_of_two(16));
    let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023).max(LEAST_EXPONENT);
    let digits = (magnitude * power_of_two(FRACTION_BITS as i32 - exponent)).round_ties_even();
    // The leading 1, and a carry out of the digits, add themselves to the exponent's field.
    let bits = (((exponent - LEAST_EXPONENT) as u16) << FRACTION_BITS) + digits as u16;
    if number.is_sign_negative() { bits | SIGN } else { bits }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_and_every_tie_rounds_to_the_nearest_even_bits() {
        assert_eq!([0x0001, 0x3C00, 0xFBFF].map(decode), [power_of_two(-24), 1.0, -65504.0]);
        for bits in 0..INFINITY {
            let (number, next) = (decode(bits), decode(bits + 1).min(65536.0));
            let tie = number.midpoint(next);
            let found = [number, -number, tie.next_down(), tie, tie.next_up()].map(encode);
            assert_eq!(found, [bits, bits | SIGN, bits, bits + bits % 2, bits + 1]);
        }
        assert_eq!(encode(f64::MAX), INFINITY);
    }
}
