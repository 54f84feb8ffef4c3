//! Answers the sandbox's lookups. Nothing of a query goes outside but a name that a rule allows.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;
use std::rc::Rc;

use maia_plan::network::{Host, Hosts};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, SockaddrIn, recvmsg, sendmsg};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, OPCODE, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE};

use crate::dial::{self, Unreachable};
use crate::gate::{Gate, Watched};
use crate::names::Unresolved;
use crate::refusals;

pub(crate) const LONGEST_QUERY: usize = 512;
/// Of those that wait for a lookup outside. Further ones are dropped, and their senders try again.
const MOST_WAITING: usize = 256;
/// In seconds. Short, so that a grant is soon noticed.
const TIME_TO_LIVE: u32 = 5;

pub(crate) struct Query {
    id: u16,
    question: Question<'static>,
}

type Answer = Result<Option<IpAddr>, RCODE>;

pub(crate) fn serve(gate: &'static Gate, socket: &Rc<Watched>) -> io::Result<()> {
    let (mut bytes, mut space) = ([0; LONGEST_QUERY], nix::cmsg_space!(libc::in_pktinfo));
    let slices = &mut [IoSliceMut::new(&mut bytes)];
    let received = recvmsg::<SockaddrIn>(socket.as_raw_fd(), slices, Some(&mut space), MsgFlags::empty())?;
    let (length, client) = (received.bytes, received.address);
    let Some(ControlMessageOwned::Ipv4PacketInfo(sent_to)) = received.cmsgs()?.next() else { return Ok(()) };
    let Some(query) = Query::read(&bytes[..length]).filter(|_| Rc::strong_count(socket) < MOST_WAITING)
    else {
        return Ok(());
    };
    let socket = socket.clone();
    tokio::task::spawn_local(async move {
        let answer = answer(gate, &query.question).await;
        // A client takes a reply only from the address that it asked.
        let from = libc::in_pktinfo { ipi_ifindex: 0, ipi_spec_dst: sent_to.ipi_addr, ..sent_to };
        let (reply, from) = (query.reply(answer), [ControlMessage::Ipv4PacketInfo(&from)]);
        let _ =
            sendmsg(socket.as_raw_fd(), &[IoSlice::new(&reply)], &from, MsgFlags::empty(), client.as_ref());
    });
    Ok(())
}

impl Query {
    pub(crate) fn read(bytes: &[u8]) -> Option<Self> {
        let mut packet = Packet::parse(bytes).ok()?;
        let is_query = !packet.has_flags(PacketFlag::RESPONSE) && packet.opcode() == OPCODE::StandardQuery;
        let question = packet.questions.pop().filter(|_| is_query && packet.questions.is_empty())?;
        Some(Self { id: packet.id(), question: question.into_owned() })
    }

    pub(crate) fn reply(self, answer: Answer) -> Vec<u8> {
        let mut packet = Packet::new_reply(self.id);
        packet.set_flags(
            PacketFlag::AUTHORITATIVE_ANSWER
                | PacketFlag::RECURSION_DESIRED
                | PacketFlag::RECURSION_AVAILABLE,
        );
        *packet.rcode_mut() = answer.err().unwrap_or(RCODE::NoError);
        let record = |address| {
            let data = match address {
                IpAddr::V4(it) => RData::A(it.into()),
                IpAddr::V6(it) => RData::AAAA(it.into()),
            };
            ResourceRecord::new(self.question.qname.clone(), CLASS::IN, TIME_TO_LIVE, data)
        };
        packet.answers.extend(answer.ok().flatten().map(record));
        packet.questions.push(self.question);
        packet.build_bytes_vec_compressed().unwrap_or_default()
    }
}

async fn answer(gate: &'static Gate, Question { qname, qtype, .. }: &Question<'_>) -> Answer {
    let wants_address = *qtype == QTYPE::TYPE(TYPE::A);
    // Clients ask for these beside an address, or for a name to show. Counting them would only mislead.
    let is_aside = matches!(qtype, QTYPE::TYPE(TYPE::AAAA | TYPE::HTTPS | TYPE::PTR));
    let labels: Vec<_> = qname.as_bytes().map(String::from_utf8_lossy).collect();
    let asked = labels.join(".");
    let (host, name) = match asked.parse() {
        Ok(Host::Name(name)) if labels.iter().all(|label| !label.contains('.')) => {
            (Host::Name(name.clone()), name)
        }
        _ if is_aside => return Err(RCODE::NameError),
        _ => {
            gate.refuse(refusals::no_name(&asked));
            return Err(RCODE::NameError);
        }
    };
    let allowed = gate.decide(&host, None);
    let is_meant =
        allowed.as_ref().is_some_and(|it| it.rule.pin.is_some() || matches!(it.rule.hosts, Hosts::One(_)));
    if let Some(local) = gate.names.borrow().local(&name).filter(|_| !is_meant) {
        let kind = |it: &IpAddr| QTYPE::TYPE(if it.is_ipv4() { TYPE::A } else { TYPE::AAAA });
        return Ok(local.into_iter().find(|address| kind(address) == *qtype));
    }
    let Some(allowed) = allowed else {
        if !is_aside {
            gate.refuse(refusals::no_rule(gate, &host, None));
        }
        return Err(RCODE::NameError);
    };
    if !wants_address {
        return Ok(None);
    }

    let (inside, freed) = gate.names.borrow_mut().enter(&host);
    freed.into_iter().for_each(|address| gate.stop_listening(address.into()));
    let ports = gate.ports_of(&host);
    let is_pinned =
        ports.iter().any(|port| gate.decide(&host, Some(*port)).is_some_and(|it| it.rule.pin.is_some()));
    if !is_pinned {
        dial::route(gate, &host, None, &allowed).await.map_err(|why| match why {
            Unreachable::Refused | Unreachable::Unresolved(Unresolved::NoSuchName) => RCODE::NameError,
            Unreachable::Unresolved(Unresolved::TryAgain) => RCODE::ServerFailure,
        })?;
    }
    // The rules may have changed during the lookup.
    let listening = gate
        .ports_of(&host)
        .into_iter()
        .filter(|port| gate.listen(SocketAddr::from((inside, *port))).is_ok());
    if listening.count() > 0 { Ok(Some(inside.into())) } else { Err(RCODE::ServerFailure) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &[u8] =
        b"\x12\x34\x01\x00\0\x01\0\0\0\0\0\x01\x01a\x04test\0\0\x01\0\x01\0\0\x29\x10\0\0\0\0\0\0\0";

    #[test]
    fn a_reply_has_the_querys_id_and_the_address() {
        let reply = Query::read(QUERY).unwrap().reply(Ok(Some([198, 18, 0, 2].into())));
        assert!(
            reply.starts_with(b"\x12\x34\x85\x80\0\x01\0\x01") && reply.ends_with(&[198, 18, 0, 2]),
            "{reply:?}"
        );
    }
}
