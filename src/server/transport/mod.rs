//! The sockets to upstreams. They do what the resolver orders, and report what happens.

pub mod stream;
pub mod stub;
mod udp;
mod verifier;

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use foldhash::HashMap;
use futures_util::StreamExt;
use hickory_resolver::net::{BufDnsStreamHandle, DnsStreamHandle};
use hickory_resolver::proto::op::SerialMessage;
use tokio::task::{AbortHandle, spawn_local};

use self::stream::Connector;
pub use self::udp::Sockets;
use crate::dns::forwarder::sockets::{Fault, Order, Report, SocketId};
use crate::dns::rules::routes::{Address, RouteTable};

pub struct Transport {
    connections: RefCell<HashMap<SocketId, Connection>>,
    udp: Sockets,
    /// Datagrams for one port, collected so that they go out together.
    unsent: RefCell<Option<Unsent>>,
    connector: RefCell<Rc<Connector>>,
    report: Box<dyn Fn(SocketId, Report)>,
}

struct Unsent {
    id: SocketId,
    to: SocketAddr,
    messages: Vec<Vec<u8>>,
}

struct Connection {
    task: AbortHandle,
    /// Once it is made.
    writer: Option<(BufDnsStreamHandle, SocketAddr)>,
}

impl Transport {
    /// `report` is only called from tasks of their own, and may give new orders.
    pub fn new(
        udp: Sockets,
        routes: &RouteTable,
        report: impl Fn(SocketId, Report) + 'static,
    ) -> Rc<Self> {
        Rc::new(Self {
            connections: RefCell::default(),
            udp,
            unsent: RefCell::default(),
            connector: RefCell::new(Rc::new(Connector::new(routes))),
            report: Box::new(report),
        })
    }

    pub fn set_routes(&self, routes: &RouteTable) {
        self.connector.replace(Rc::new(Connector::new(routes)));
    }

    /// Call [`Transport::flush`] after each batch of these.
    pub fn carry_out(self: &Rc<Self>, order: Order) {
        let collecting = self.unsent.borrow().as_ref().map(|it| it.id);
        if !matches!(order, Order::Send(id, ..) if Some(id) == collecting) {
            self.flush();
        }
        let mut connections = self.connections.borrow_mut();
        match order {
            Order::Send(id, to, message) => {
                let (mut unsent, messages) = (self.unsent.borrow_mut(), Vec::new());
                let unsent = unsent.get_or_insert(Unsent { id, to, messages });
                unsent.messages.push(message);
            }
            Order::Connect(id, to) => {
                let task = spawn_local(self.clone().connect(id, to)).abort_handle();
                connections.insert(id, Connection { task, writer: None });
            }
            Order::Write(id, message) => {
                if let Some((writer, peer)) =
                    connections.get_mut(&id).and_then(|it| it.writer.as_mut())
                {
                    // This fails only on a connection that has ended, which its task reports.
                    _ = writer.send(SerialMessage::new(message, *peer));
                }
            }
            Order::Close(id @ SocketId::Port(_)) => self.udp.close(id),
            Order::Close(id) => {
                if let Some(connection) = connections.remove(&id) {
                    connection.task.abort();
                }
            }
        }
    }

    pub fn flush(self: &Rc<Self>) {
        if let Some(Unsent { id, to, messages }) = self.unsent.take()
            && let Err(error) = self.udp.send(id, to, &messages)
        {
            let transport = self.clone();
            spawn_local(async move { transport.report_datagram(id, Err(error)) });
        }
    }

    /// Must run for as long as there are orders.
    pub async fn receive_datagrams(&self) {
        self.udp
            .receive(|id, read| self.report_datagram(id, read))
            .await;
    }

    /// Reports the datagrams that have come, without waiting for more.
    pub fn read_datagrams(&self) {
        self.udp.read_all(|id, read| self.report_datagram(id, read));
    }

    fn report_datagram(&self, id: SocketId, read: io::Result<&[u8]>) {
        let failed = |error: io::Error| Report::Failed(Fault::Network(error.to_string()));
        (self.report)(id, read.map_or_else(failed, Report::Received));
    }

    async fn connect(self: Rc<Self>, id: SocketId, to: Address) {
        let connector = self.connector.borrow().clone();
        let (mut messages, writer) = match Box::pin(connector.connect(&to)).await {
            Ok(connection) => connection,
            Err(fault) => return (self.report)(id, Report::Failed(fault)),
        };
        if let Some(connection) = self.connections.borrow_mut().get_mut(&id) {
            connection.writer = Some((writer, to.socket));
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
