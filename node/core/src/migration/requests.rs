//! What a primary does when another asks.

use slotwise_topology::control::{MoveRequest, move_request};

use super::{PATIENCE, Site, Store, atomic, keys, ownership, preparation, until, within};
use crate::failure::Failure;

pub async fn answer(site: &impl Site, request: MoveRequest) -> Result<(), Failure> {
    let MoveRequest { revision, epoch, kind, .. } = request;
    let informed = until(site, |store| (store.view().topology.revision >= revision).then_some(()));
    within(site, PATIENCE, informed).await?;
    match kind.ok_or_else(|| Failure::unimplemented("this version does not know the request"))? {
        move_request::Kind::Prepare(preparation) => {
            preparation::answer(site, epoch, preparation).await
        }
        move_request::Kind::Shipment(shipment) => keys::import(site, epoch, shipment).await,
        move_request::Kind::Fetch(fetch) => keys::send_fetched(site, epoch, fetch).await,
        move_request::Kind::Batch(batch) => atomic::receive(site, epoch, batch).await,
        move_request::Kind::Claim(slot_move) => ownership::claim(site, epoch, slot_move).await,
        move_request::Kind::Release(slot_move) => ownership::release(site, epoch, slot_move).await,
    }
}
