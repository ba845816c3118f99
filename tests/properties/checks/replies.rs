//! Properties of replies from an upstream.

use hickory_proto::op::Message;
use hickory_proto::rr::Record;

use podnamed::dns::wire::{Age, Edits, Limit, Query, Reply};

/// A reply that is taken fits every client's limit, and says nothing that the upstream did not.
pub fn upstream_reply(message: &[u8]) {
    let Some(question_len) = message.iter().skip(12).position(|&byte| byte == 0) else {
        return;
    };
    let Some(question) = message.get(12..12 + question_len + 5) else {
        return;
    };
    let original = Message::from_vec(message)
        .ok()
        .filter(|original| !original.metadata.truncation);
    for payload in [None, Some(600_u16), Some(u16::MAX)] {
        let mut asked = [
            &[0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, payload.is_some().into()],
            question,
        ]
        .concat();
        if let Some([high, low]) = payload.map(u16::to_be_bytes) {
            asked.extend([0, 0, 41, high, low, 0, 0, 0, 0, 0, 0]);
        }
        let Some(query) = Query::skim(&asked) else {
            return;
        };
        let Some(reply) = Reply::from_upstream(message, &query) else {
            return;
        };
        reply.lifetime(&query);
        for (client, path) in [([127, 0, 0, 1], u16::MAX), ([10, 0, 0, 1], 1232)] {
            for (age, turn) in [
                (Age::Seconds(0), 0),
                (Age::Seconds(9), 1),
                (Age::Stale, u32::MAX),
            ] {
                let mut sent = Vec::new();
                reply.render(
                    &query,
                    Limit::udp(&query, client.into(), false),
                    Edits { age, turn },
                    &mut sent,
                );
                assert!(sent.len() <= payload.unwrap_or(512).min(path).into());
                if reply.is_verbatim() {
                    assert!(sent[2..] == message[2..] || sent.len() < message.len());
                } else if let Some(original) = original
                    .as_ref()
                    .filter(|original| is_tidy(message, original))
                {
                    assert_says_the_same(&Message::from_vec(&sent).unwrap(), original);
                }
            }
        }
    }
}

/// A name may point at any earlier byte, even into the id or a TTL, and then changes with it.
/// No encoder writes that, so records are compared only for what an encoder gives back.
fn is_tidy(message: &[u8], parsed: &Message) -> bool {
    parsed.to_vec().is_ok_and(|encoded| encoded == message)
}

fn assert_says_the_same(sent: &Message, original: &Message) {
    let data =
        |records: &[Record]| Vec::from_iter(records.iter().map(|record| record.data.clone()));
    let (sent_answers, answers) = (data(&sent.answers), data(&original.answers));
    assert_eq!(sent.metadata.response_code, original.metadata.response_code);
    assert!(sent_answers.iter().all(|answer| answers.contains(answer)));
    assert!(sent.metadata.truncation || sent_answers.len() == answers.len());
    assert!(original.authorities.starts_with(&sent.authorities));
    assert!(original.additionals.starts_with(&sent.additionals));
}
