/* SPDX-License-Identifier: GPL-2.0 */
/* The groups of cases, and the two ways in which they move checked data. */
#ifndef CASES_H
#define CASES_H

#include "link.h"

extern const struct test_case payload_cases[], registration_cases[], error_cases[], event_cases[],
	ring_cases[], shrinking_cases[], limit_cases[], attribute_cases[],
	attribute_and_flag_cases[], sample_cases[], fatal_cases[];

struct message {
	enum ib_wr_opcode opcode;
	u32 length;
	/* The entries of the request, and of the receive that it consumes. */
	u32 entries, receive_entries;
	int flags;
	/* Send with invalidate only. */
	u32 invalidate;
};

/*
 * Moves one message between seeded, unaligned pieces. Checks both completions and both memories,
 * and returns the receiver's completion if there is one.
 */
struct ib_wc transfer(const struct link *link, struct message message);

struct stream {
	u32 messages;
	/* Signal one in so many, and the last of each round. Zero signals only the last. */
	u32 signal_every;
	/* Every round fills the queues, and then one more request must be refused. */
	bool to_the_brim;
	/* Every request has the most entries. Otherwise its size is seeded. */
	bool largest;
};

/* Sends many messages in rounds, and checks each one's bytes, and that ids come back in order. */
void stream(const struct link *link, struct stream plan);

#endif
