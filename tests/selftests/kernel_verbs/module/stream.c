// SPDX-License-Identifier: GPL-2.0
/* Many messages through the same queues, in chains and rounds of seeded lengths. */

#include <linux/hash.h>

#include "cases.h"

/* Longer than one doorbell of an InfiniHost can announce. */
#define LONGEST_CHAIN 300

struct streamer {
	const struct link *link;
	struct stream plan;
	u32 depth, receive_entries;
	/* Each receive of a round has a slot of the receiver's memory, as far as those go. */
	u32 slot_bytes, slots;
	union request sends[LONGEST_CHAIN];
	struct ib_recv_wr receives[LONGEST_CHAIN];
	struct ib_sge lists[LONGEST_CHAIN][MOST_ENTRIES];
};

/* A message takes `entries` pieces of `size` bytes, with a byte between them. */
struct shape {
	u32 offset, entries, size;
	bool is_inline;
};

/* Messages that share a slot are the same, so that it does not matter which came last. */
static struct shape shape_of(const struct streamer *self, u32 first, u32 place)
{
	const struct ib_qp_cap *cap = &self->link->options.cap;
	u32 seed = hash_32(hash_32(first + place % self->slots + 1, 32) >> 7, 32);
	struct shape shape = { seed % SZ_32K, cap->max_send_sge, 1 };

	if (!self->plan.largest)
		shape.entries = 1 + (seed >> 16) % cap->max_send_sge;
	if (cap->max_inline_data && seed >> 31) {
		u32 bytes = cap->max_inline_data;

		shape.is_inline = true;
		shape.entries = self->plan.largest ? 1 : min(shape.entries, bytes);
		shape.size = bytes / shape.entries;
		if (!self->plan.largest)
			shape.size = 1 + (seed >> 20) % shape.size;
	}
	return shape;
}

static u32 slot_offset(const struct streamer *self, u32 place)
{
	return place % self->slots * self->slot_bytes;
}

static bool is_signalled(const struct streamer *self, u32 first, u32 place, u32 count)
{
	u32 every = self->plan.signal_every;

	return place == count - 1 || (every && (first + place) % every == 0);
}

/* Every entry but the last takes one byte, so that a short message still uses them all. */
static void build_receive(struct streamer *self, u32 index, u32 first, u32 place)
{
	const struct end *end = self->link->to.end;
	u32 offset = slot_offset(self, place), last = self->receive_entries - 1;
	struct ib_sge *list = self->lists[index];

	for (u32 i = 0; i <= last; i++)
		list[i] = piece(end, offset + i, i < last ? 1 : self->slot_bytes - last);
	self->receives[index] = (struct ib_recv_wr){
		.wr_id = first + place,
		.sg_list = list,
		.num_sge = self->receive_entries,
	};
	if (index)
		self->receives[index - 1].next = &self->receives[index];
}

static void build_send(struct streamer *self, u32 index, u32 first, u32 place, bool signalled)
{
	const struct end *end = self->link->from.end;
	struct shape shape = shape_of(self, first, place);
	struct ib_send_wr *send = &self->sends[index].wr;
	struct ib_sge *list = self->lists[index];

	for (u32 i = 0; i < shape.entries; i++) {
		u32 offset = shape.offset + i * (shape.size + 1);

		list[i] = piece(end, offset, shape.size);
		if (shape.is_inline)
			list[i].addr = (uintptr_t)end->memory + offset;
	}
	self->sends[index] = request_to(self->link, IB_WR_SEND, 0);
	send->wr_id = first + place;
	send->sg_list = list;
	send->num_sge = shape.entries;
	send->send_flags = (signalled ? IB_SEND_SIGNALED : 0) | (shape.is_inline ? IB_SEND_INLINE : 0);
	if (index)
		self->sends[index - 1].wr.next = send;
}

static u32 chain_length(u32 left)
{
	return min(left, seeded_below(2) ? LONGEST_CHAIN : 1 + seeded_below(8));
}

static void post_round(struct streamer *self, u32 first, u32 count)
{
	const struct link *link = self->link;

	for (u32 place = 0, length; place < count; place += length) {
		length = chain_length(count - place);
		for (u32 i = 0; i < length; i++)
			build_receive(self, i, first, place + i);
		require_equal(post_receives(&link->to, self->receives, NULL), 0);
		cond_resched();
	}
	for (u32 place = 0, length; place < count; place += length) {
		length = chain_length(count - place);
		for (u32 i = 0; i < length; i++)
			build_send(self, i, first, place + i, is_signalled(self, first, place + i, count));
		require_equal(ib_post_send(link->from.qp, &self->sends[0].wr, NULL), 0);
		cond_resched();
	}
}

static u32 receive_depth(const struct pair *pair)
{
	return pair->shared ? pair->shared->granted.max_wr : pair->granted.max_recv_wr;
}

/* Nothing has been polled, so a queue that was filled has no room whatever the card has done. */
static void require_full(struct streamer *self)
{
	const struct link *link = self->link;
	const struct ib_send_wr *refused_send;
	const struct ib_recv_wr *refused_receive;

	if (self->depth == link->from.granted.max_send_wr) {
		build_send(self, 0, 0, 0, true);
		require_equal(ib_post_send(link->from.qp, &self->sends[0].wr, &refused_send), -ENOMEM);
		require(refused_send == &self->sends[0].wr);
	}
	if (self->depth == receive_depth(&link->to)) {
		build_receive(self, 0, 0, 0);
		require_equal(post_receives(&link->to, self->receives, &refused_receive), -ENOMEM);
		require(refused_receive == self->receives);
	}
}

static void check_round(struct streamer *self, u32 first, u32 count)
{
	const struct link *link = self->link;
	const struct end *from = link->from.end, *to = link->to.end;
	u32 header = header_bytes(link);

	for (u32 place = 0; place < count; place++) {
		struct ib_wc received = require_completion(link->to.receives, first + place, IB_WC_SUCCESS);
		struct shape shape = shape_of(self, first, place);
		const u8 *slot = to->memory + slot_offset(self, place) + header;

		require_equal(received.byte_len, header + shape.entries * shape.size);
		for (u32 i = 0; i < shape.entries; i++)
			if (memcmp(slot + i * shape.size,
				   from->expected + shape.offset + i * (shape.size + 1), shape.size))
				fail("memory differs in entry %u of message %u", i, first + place);
		if (is_signalled(self, first, place, count))
			require_completion(link->from.sends, first + place, IB_WC_SUCCESS);
	}
	require_no_completion(link->from.sends);
	require_no_completion(link->to.receives);
}

void stream(const struct link *link, struct stream plan)
{
	size_t resources = deferred_count();
	const struct ib_qp_cap *cap = &link->options.cap;
	struct streamer *self = allocate(sizeof(*self));
	struct end *to = link->to.end;

	self->link = link;
	self->plan = plan;
	self->depth = min(link->from.granted.max_send_wr, receive_depth(&link->to));
	self->receive_entries = cap->max_recv_sge;
	self->slot_bytes = header_bytes(link) + max3(cap->max_send_sge, cap->max_recv_sge,
						     cap->max_inline_data);
	self->slots = MEMORY_BYTES / self->slot_bytes;

	for (u32 first = 0, count, round = 0; first < plan.messages; first += count, round++) {
		count = plan.to_the_brim || round % 2 ? self->depth : 1 + seeded_below(self->depth);
		post_round(self, first, count);
		/* The stock drivers log each refusal, so two must do. */
		if (plan.to_the_brim && (!round || first + count >= plan.messages))
			require_full(self);
		check_round(self, first, count);
		cond_resched();
	}
	memcpy(to->expected, to->memory, self->slots * self->slot_bytes);
	verify_memory(link->from.end);
	verify_memory(to);
	release_to(resources);
}
