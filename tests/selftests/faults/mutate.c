// SPDX-License-Identifier: GPL-2.0
/*
 * The library's own requests are the fuzzer's corpus. A copy with one or two words changed gets past
 * the core's checks and into the driver far more often than random bytes would.
 */

#include <stdlib.h>
#include <string.h>

#include "cases.h"
#include "mutate.h"

#define MUTANTS_PER_REQUEST 4
#define MOST_ATTRIBUTES 24
#define MOST_BYTES 512

struct mutant_counts *mutants;

static __thread unsigned short state[3];

void seed_thread(unsigned int seed)
{
	state[1] = seed;
	state[2] = seed >> 16;
}

uint32_t random_below(uint32_t limit)
{
	return nrand48(state) % limit;
}

static uint32_t damaged(uint32_t word)
{
	switch (random_below(7)) {
	case 0:
		return word ^ (1u << random_below(32));
	case 1:
		return word + random_below(9) - 4;
	case 2:
		return (1u << random_below(32)) - random_below(2);
	case 3:
		return -random_below(3);
	case 4:
		return word ^ (random_below(256) << 8 * random_below(4));
	case 5:
		return random_below(70);
	default:
		return jrand48(state);
	}
}

static void damage(struct ib_uverbs_attr *attribute)
{
	/* An attribute of no length holds a handle or a descriptor. */
	uint32_t *word = (uint32_t *)input_of(attribute) + random_below((attribute->len + 3) / 4 ?: 1);

	if (!random_below(16) && attribute->len > 2 * sizeof(attribute->data))
		attribute->len -= 1 + random_below(sizeof(attribute->data) - 1);
	else
		*word = damaged(*word);
}

/* Short outputs look like inputs, and a damaged address of ours only hurts us. */
static bool is_worth_damaging(const struct ib_uverbs_attr *attribute)
{
	bool is_address = attribute->len <= sizeof(attribute->data) && attribute->data >> 40 &&
			  attribute->attr_id != UVERBS_ATTR_UHW_IN;

	return attribute->attr_id != UVERBS_ATTR_UHW_OUT && !(is_address && random_below(8));
}

void send_mutants(int descriptor, struct ib_uverbs_ioctl_hdr *request)
{
	uint64_t storage[2 * (MOST_ATTRIBUTES + 2)], buffers[MOST_ATTRIBUTES][MOST_BYTES / 8];
	struct ib_uverbs_ioctl_hdr *copy = (void *)storage;

	if (!request->num_attrs || request->length > sizeof(storage) - sizeof(*copy))
		return;
	for (int mutant = 0; mutant < MUTANTS_PER_REQUEST; mutant++) {
		memcpy(copy, request, request->length);
		for (int index = 0; index < copy->num_attrs; index++) {
			struct ib_uverbs_attr *attribute = &copy->attrs[index];

			if (attribute->len > MOST_BYTES)
				return;
			if (attribute->len > sizeof(attribute->data))
				attribute->data = (uintptr_t)memcpy(buffers[index], input_of(attribute),
								    attribute->len);
		}
		for (int changes = 1 + random_below(2); changes;) {
			struct ib_uverbs_attr *attribute = &copy->attrs[random_below(copy->num_attrs)];

			if (is_worth_damaging(attribute) || !random_below(32)) {
				damage(attribute);
				changes--;
			}
		}
		mutants->sent++;
		mutants->taken += !send_request(descriptor, copy);
	}
}
