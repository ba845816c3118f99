//! The sockets to upstreams. They do what the resolver orders, and report what happens.

pub(crate) mod stream;
pub(crate) mod stub;
mod udp;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;

use foldhash::HashMap;
use futures_util::StreamExt;
use hickory_resolver::net::{BufDnsStreamHandle, DnsStreamHandle};
use hickory_resolver::proto::op::SerialMessage;
use tokio::task::{AbortHandle, spawn_local};

use self::stream::Connector;
use self::udp::Sockets;
use crate::resolver::{Fault, Order, Report, SocketId};
use crate::routes::{Address, RouteTable};

pub(crate) struct Transport {
    open: RefCell<HashMap<SocketId, Open>>,
    udp: Sockets,
    connector: RefCell<Rc<Connector>>,
    report: Box<dyn Fn(SocketId, Report)>,
}

struct Open {
    task: AbortHandle,
    /// For a connection, once it is made.
    writer: Option<(BufDnsStreamHandle, SocketAddr)>,
}

impl Transport {
    /// `report` is only called from tasks of their own, and may give new orders.
    pub fn new(routes: &RouteTable, report: impl Fn(SocketId, Report) + 'static) -> Rc<Self> {
        Rc::new(Self {
            open: RefCell::default(),
            udp: Sockets::default(),
            connector: RefCell::new(Rc::new(Connector::new(routes))),
            report: Box::new(report),
        })
    }

    pub fn set_routes(&self, routes: &RouteTable) {
        self.connector.replace(Rc::new(Connector::new(routes)));
    }

    pub fn carry_out(self: &Rc<Self>, order: Order) {
        let mut open = self.open.borrow_mut();
        let (socket, task) = match order {
            Order::Send(socket, to, message) => {
                (socket, spawn_local(self.clone().send(socket, to, message)))
            }
            Order::Connect(socket, to) => (socket, spawn_local(self.clone().connect(socket, to))),
            Order::Write(socket, message) => {
                if let Some((writer, peer)) =
                    open.get_mut(&socket).and_then(|it| it.writer.as_mut())
                {
                    // This fails only on a connection that has ended, which its task reports.
                    _ = writer.send(SerialMessage::new(message, *peer));
                }
                return;
            }
            Order::Close(socket) => {
                return open.remove(&socket).iter().for_each(|it| it.task.abort());
            }
        };
        open.insert(
            socket,
            Open {
                task: task.abort_handle(),
                writer: None,
            },
        );
    }

    async fn send(self: Rc<Self>, id: SocketId, to: SocketAddr, message: Vec<u8>) {
        let is_last = |reply: &[u8]| {
            (self.report)(id, Report::Received(reply));
            !self.open.borrow().contains_key(&id)
        };
        if let Err(error) = self.udp.ask(to, &message, is_last).await {
            (self.report)(id, Report::Failed(Fault::Network(error.to_string())));
        }
    }

    async fn connect(self: Rc<Self>, id: SocketId, to: Address) {
        let connector = self.connector.borrow().clone();
        let (mut messages, writer) = match Box::pin(connector.connect(&to)).await {
            Ok(connection) => connection,
            Err(fault) => return (self.report)(id, Report::Failed(fault)),
        };
        if let Some(open) = self.open.borrow_mut().get_mut(&id) {
            open.writer = Some((writer, to.socket));
        }
        (self.report)(id, Report::Connected);
        let why = loop {
            match messages.next().await {
                Some(Ok(message)) => (self.report)(id, Report::Received(message.bytes())),
                Some(Err(error)) => break error.to_string(),
                None => break "it closed the connection".into(),
            }
        };
        (self.report)(id, Report::Failed(Fault::Network(why)));
    }
}
