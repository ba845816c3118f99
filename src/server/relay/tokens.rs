//! Which tokens have been checked lately, and whether a client may have another one checked.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use foldhash::HashMap;

const TRUST_FOR: Duration = Duration::from_secs(600);
const DISTRUST_FOR: Duration = Duration::from_secs(10);
const MAX_KNOWN: usize = 20_000;
/// An address pays this for a check in advance, and gets most of it back unless the token is false.
const TIME_FOR_A_CHECK: Duration = Duration::from_secs(1);
const REFUND: Duration = Duration::from_millis(980);
const BURST: Duration = Duration::from_secs(10);

/// The SHA-256 of a token, so that the relay keeps none.
pub type Fingerprint = [u8; 32];
/// The namespace of a valid token.
pub type Owner = Option<Box<str>>;

#[derive(Debug, PartialEq)]
pub enum Step {
    Known(Owner),
    Check,
    /// This address has had its share of checks.
    Later,
}

#[derive(Default)]
pub struct Tokens {
    known: HashMap<Fingerprint, (Owner, Instant)>,
    paid_until: HashMap<IpAddr, Instant>,
}

impl Tokens {
    /// [`Step::Check`] must be followed by [`Self::finish`].
    pub fn begin(&mut self, token: &Fingerprint, client: IpAddr, now: Instant) -> Step {
        if let Some((owner, _)) = self.known.get(token).filter(|(_, until)| now < *until) {
            return Step::Known(owner.clone());
        }
        let paid_until = self.paid_until.entry(client).or_insert(now);
        if *paid_until >= now + BURST {
            return Step::Later;
        }
        *paid_until = now.max(*paid_until) + TIME_FOR_A_CHECK;
        Step::Check
    }

    /// `verdict` is `None` if the API server gave none.
    pub fn finish(
        &mut self,
        token: Fingerprint,
        client: IpAddr,
        verdict: Option<Owner>,
        now: Instant,
    ) {
        if let Some(paid_until) = self.paid_until.get_mut(&client)
            && verdict != Some(None)
        {
            *paid_until -= REFUND;
        }
        if let Some(owner) = verdict.filter(|_| self.known.len() < MAX_KNOWN) {
            let lifetime = owner.as_ref().map_or(DISTRUST_FOR, |_| TRUST_FOR);
            self.known.insert(token, (owner, now + lifetime));
        }
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.known.retain(|_, (_, until)| now < *until);
        self.paid_until.retain(|_, until| now < *until);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of a thousand tokens, one each millisecond, are checked.
    fn checks(tokens: &mut Tokens, host: u8, owner: Owner, began: Instant) -> usize {
        let mut is_checked = |number: u16| {
            let (mut token, now) = ([host; 32], began + Duration::from_millis(number.into()));
            token[..2].copy_from_slice(&number.to_be_bytes());
            let client = [10, 0, 0, host].into();
            let is_checked = tokens.begin(&token, client, now) == Step::Check;
            if is_checked {
                tokens.finish(token, client, Some(owner.clone()), now);
            }
            is_checked
        };
        (0..1000).filter(|&number| is_checked(number)).count()
    }

    #[test]
    fn false_tokens_use_up_only_their_own_address_s_checks() {
        let (mut tokens, now) = (Tokens::default(), Instant::now());
        assert_eq!(checks(&mut tokens, 1, None, now), 11);
        assert_eq!(checks(&mut tokens, 2, Some("shop".into()), now), 550);
    }

    #[test]
    fn a_verdict_is_reused_for_a_while_and_a_missing_one_is_not() {
        let (mut tokens, now) = (Tokens::default(), Instant::now());
        for (token, verdict, reused_for) in [
            ([1; 32], Some(Some("shop".into())), TRUST_FOR),
            ([2; 32], Some(None), DISTRUST_FOR),
            ([3; 32], None, Duration::ZERO),
        ] {
            let client = [token[0]; 4].into();
            tokens.finish(token, client, verdict.clone(), now);
            let soon = tokens.begin(&token, client, now + reused_for / 2);
            assert_eq!(soon, verdict.map_or(Step::Check, Step::Known));
            assert_eq!(tokens.begin(&token, client, now + reused_for), Step::Check);
        }
        tokens.forget_old(now + 2 * TRUST_FOR);
        assert!(tokens.known.is_empty() && tokens.paid_until.is_empty());
    }
}
