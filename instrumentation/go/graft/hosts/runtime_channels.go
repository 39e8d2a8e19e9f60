//go:build ignore

// Carries a span through a channel. A goroutine that takes another request's item is a worker: it works for that
// request until it returns to a queue.
//
// Most channels are not queues, and following them would give one request the edges of another. So these are left out:
//   - signals and semaphores, whose items are empty or one byte;
//   - pools, to which a receiver sends an item back, or from which a handler takes one;
//   - replies, where the goroutine that made the channel takes its first item.

package runtime

import "unsafe"

// spanfuzzItem is what travels beside one element.
type spanfuzzItem struct {
	cell    *spanfuzzCell
	counted bool // as one of the cell's tasks
}

// spanfuzzChannel is part of each channel. Its fields are written under the channel's lock.
type spanfuzzChannel struct {
	items           []spanfuzzItem // one for each slot of the buffer, once a request has sent something
	maker, receiver uint64         // goroutine IDs; the receiver is the latest one
	isQueue, isPool bool
}

// spanfuzzSend returns the item for the sender's element. Only a known queue keeps the span open, since nobody may
// ever read another channel.
func (c *hchan) spanfuzzSend(sender *g) (item spanfuzzItem) {
	state, cell := &c.spanfuzz, sender.spanfuzz.cell
	if c.elemsize <= 1 || c.timer != nil {
		return item
	}
	if c.dataqsiz > 0 && (state.receiver == sender.goid || sender.spanfuzz.lastBuffer == uintptr(unsafe.Pointer(c))) {
		state.isQueue, state.isPool = false, true
	}
	if cell == nil || state.isPool {
		return item
	}
	item.cell = cell
	if !cell.closed.Load() {
		cell.shared = true
		if item.counted = state.isQueue; item.counted {
			cell.tasks.Add(1)
		}
	}
	return item
}

// spanfuzzDeliver leaves the item with the receiver, which acts on it once the channel is unlocked.
func (c *hchan) spanfuzzDeliver(item spanfuzzItem, receiver *g) {
	state, local := &c.spanfuzz, &receiver.spanfuzz
	if c.elemsize <= 1 || c.timer != nil {
		return
	}
	isReply := state.receiver == 0 && state.maker == receiver.goid
	state.receiver = receiver.goid
	if c.dataqsiz > 0 {
		local.lastBuffer = uintptr(unsafe.Pointer(c))
	}
	if item.cell == nil {
		return
	}
	switch {
	case isReply || state.isPool || item.cell == local.cell && !state.isQueue:
	case spanfuzzMayBeWorker(receiver):
		state.isQueue, local.adopts = true, true
		if !item.counted && !item.cell.closed.Load() {
			item.counted = true
			item.cell.tasks.Add(1)
		}
	default:
		state.isQueue, state.isPool = false, true
	}
	local.received = item
}

// spanfuzzStore runs as an element is put into a slot of the buffer.
func (c *hchan) spanfuzzStore(slot uint, sender *g) {
	item := c.spanfuzzSend(sender)
	if item.cell == nil {
		return
	}
	if c.spanfuzz.items == nil {
		c.spanfuzz.items = make([]spanfuzzItem, c.dataqsiz)
	}
	c.spanfuzz.items[slot] = item
}

// spanfuzzLoad runs as this goroutine takes the oldest element of the buffer.
func (c *hchan) spanfuzzLoad() {
	var item spanfuzzItem
	if items := c.spanfuzz.items; items != nil {
		item, items[c.recvx] = items[c.recvx], spanfuzzItem{}
	}
	c.spanfuzzDeliver(item, getg())
}

// spanfuzzUnblock runs as this goroutine receives from a channel at which a sender waits.
func (c *hchan) spanfuzzUnblock(sender *g) {
	if c.dataqsiz == 0 {
		c.spanfuzzDeliver(c.spanfuzzSend(sender), getg())
		return
	}
	c.spanfuzzLoad()
	c.spanfuzzStore(c.recvx, sender)
}

// spanfuzzAwait ends a worker's item as it returns to a queue, so that the span need not wait for the next one.
func (c *hchan) spanfuzzAwait() {
	if gp := getg(); c != nil && c.spanfuzz.isQueue && gp.spanfuzz.cell != nil && spanfuzzMayBeWorker(gp) {
		gp.spanfuzz.workFor(nil)
		spanfuzzGoexit()
	}
}

// spanfuzzReceived acts on the item that spanfuzzDeliver has left.
func spanfuzzReceived() {
	local := &getg().spanfuzz
	item, adopts := local.received, local.adopts
	if item.cell == nil {
		return
	}
	local.received, local.adopts = spanfuzzItem{}, false
	if !adopts {
		if item.counted {
			item.cell.endTask()
		}
		return
	}
	spanfuzzGoexit()
	local.workFor(item.cell)
	if item.counted {
		local.task = item.cell
	}
}

func chanrecv(c *hchan, element unsafe.Pointer, block bool) (selected, received bool) {
	c.spanfuzzAwait()
	selected, received = spanfuzzChanrecv(c, element, block)
	spanfuzzReceived()
	return selected, received
}

func selectgo(cases *scase, order *uint16, counters *uintptr, sends, receives int, block bool) (int, bool) {
	for _, receive := range unsafe.Slice(cases, sends+receives)[sends:] {
		receive.c.spanfuzzAwait()
	}
	chosen, received := spanfuzzSelectgo(cases, order, counters, sends, receives, block)
	spanfuzzReceived()
	return chosen, received
}
