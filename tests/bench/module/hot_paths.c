// SPDX-License-Identifier: GPL-2.0
/* Posts and polls of every common shape. Each completion is checked, and the data of each shape. */

#include "meter.h"

#define BATCH 16
/* Two passes over a ring of DEPTH, so that the mean includes its end. */
#define ROUNDS 8
#define POLL_ROUNDS 4
#define MANY_QPS 64
/* Small, since the stock drivers are at their best with rings of a few pages. */
#define DEPTH 64
#define CQ_DEPTH 255
#define ENTRY_BYTES 16
#define MOST_USED 8
#define IMMEDIATE cpu_to_be32(0xfeed0123)

#define for_each_of(value, ...) \
	for (u32 value##s_[] = { __VA_ARGS__, 0 }, *next_ = value##s_, value; (value = *next_); next_++)

struct kind {
	const char *name;
	struct link_options options;
	enum ib_wr_opcode opcode;
	enum ib_wc_opcode completes_as;
};

static const struct kind sends[] = {
	{ "RC send", { IB_QPT_RC }, IB_WR_SEND, IB_WC_SEND },
	{ "RC immediate", { IB_QPT_RC }, IB_WR_SEND_WITH_IMM, IB_WC_SEND },
	{ "RC write", { IB_QPT_RC }, IB_WR_RDMA_WRITE, IB_WC_RDMA_WRITE },
	{ "RC read", { IB_QPT_RC }, IB_WR_RDMA_READ, IB_WC_RDMA_READ },
	{ "RC registration", { IB_QPT_RC }, IB_WR_REG_MR, IB_WC_REG_MR },
	{ "UD send", { IB_QPT_UD }, IB_WR_SEND, IB_WC_SEND },
	{ "UD immediate", { IB_QPT_UD }, IB_WR_SEND_WITH_IMM, IB_WC_SEND },
};

static const struct kind receives[] = {
	{ "RC", { IB_QPT_RC }, IB_WR_SEND, IB_WC_SEND },
	{ "RC immediate", { IB_QPT_RC }, IB_WR_SEND_WITH_IMM, IB_WC_SEND },
	{ "RC SRQ", { IB_QPT_RC, .shared = true }, IB_WR_SEND, IB_WC_SEND },
	{ "UD", { IB_QPT_UD }, IB_WR_SEND, IB_WC_SEND },
	{ "UD GRH", { IB_QPT_UD, .global = true }, IB_WR_SEND, IB_WC_SEND },
	{ "UD SRQ", { IB_QPT_UD, .shared = true }, IB_WR_SEND, IB_WC_SEND },
};

/* How a round of BATCH groups of requests is posted and polled. NULL labels are not measured. */
struct shape {
	u32 entries;
	/* The requests of one post, and the completions of one poll. */
	u32 chain, batch;
	u32 qps;
	/* Only the last of so many requests is signalled. */
	u32 signal_every;
	const char *post_send, *post_receive, *poll_sends, *poll_receives;
};

struct expectation {
	u64 id;
	struct ib_qp *qp;
};

/* The completions that a CQ owes. Those of different QPs may come in any order. */
struct owed {
	struct expectation entries[BATCH];
	u32 count;
};

struct bench {
	struct end *from, *to;
	const struct kind *kind;
	struct link *links[MANY_QPS];
	u32 next_link;
	u64 next_id;
	struct ib_mr *regions[BATCH * BATCH];
	u32 regions_in_use;
	struct ib_sge sources[MOST_USED], targets[MOST_USED];
	union request requests[BATCH];
	struct ib_recv_wr receives[BATCH];
	struct ib_wc completions[BATCH];
	struct owed owed_sends, owed_receives;
};

static bool is_registration(const struct kind *kind)
{
	return kind->opcode == IB_WR_REG_MR;
}

static void check_completion(const struct bench *self, const struct shape *shape, struct owed *owed,
			     const struct ib_wc *completion)
{
	const struct link *link = self->links[0];
	bool has_immediate = self->kind->opcode == IB_WR_SEND_WITH_IMM;
	u32 length = shape->entries * ENTRY_BYTES, index = 0;

	require_equal(completion->status, IB_WC_SUCCESS);
	while (index < owed->count && owed->entries[index].qp != completion->qp)
		index++;
	require(index < owed->count);
	/* An SRQ gives its receives to whichever QP comes first. */
	if (!completion->qp->srq || shape->qps == 1)
		require_equal(completion->wr_id, owed->entries[index].id);
	memmove(&owed->entries[index], &owed->entries[index + 1],
		(--owed->count - index) * sizeof(owed->entries[0]));
	require_equal(!!(completion->wc_flags & IB_WC_WITH_IMM), has_immediate);

	if (owed == &self->owed_sends) {
		require_equal(completion->opcode, self->kind->completes_as);
		if (completion->opcode == IB_WC_RDMA_READ)
			require_equal(completion->byte_len, length);
		return;
	}
	require_equal(completion->opcode, IB_WC_RECV);
	require_equal(completion->byte_len, header_bytes(link) + length);
	require_equal(!!(completion->wc_flags & IB_WC_GRH), link->options.global);
	if (has_immediate)
		require_equal(completion->ex.imm_data, IMMEDIATE);
	if (link->ah) {
		require_equal(completion->slid, self->from->lid);
		require_equal(completion->sl, SERVICE_LEVEL);
	}
}

/* A poll that comes too early to get all that it asks for is no sample. */
static void collect(struct bench *self, const struct shape *shape, struct completions *queue,
		    struct owed *owed, const char *label)
{
	unsigned long start = jiffies;

	while (owed->count) {
		int polled, wanted = label ? shape->batch : BATCH;

		memset(self->completions, 0xa5, wanted * sizeof(self->completions[0]));
		meter_begin(label);
		polled = ib_poll_cq(queue->cq, wanted, self->completions);
		meter_end(label, polled == wanted);
		require(polled >= 0 && polled <= owed->count);
		for (int i = 0; i < polled; i++)
			check_completion(self, shape, owed, &self->completions[i]);
		if (!polled) {
			require(!out_of_patience(start));
			usleep_range(100, 200);
		}
	}
}

static void owe(struct owed *owed, const struct pair *pair, u64 id)
{
	owed->entries[owed->count++] = (struct expectation){ id, pair->qp };
}

static void post_receives_for(struct bench *self, const struct shape *shape, struct link *link,
			      u32 count)
{
	for (u32 i = 0; i < count; i++) {
		self->receives[i] = (struct ib_recv_wr){
			.next = (i + 1) % shape->chain && i + 1 < count ? &self->receives[i + 1] : NULL,
			.wr_id = self->next_id + i,
			.sg_list = self->targets,
			.num_sge = shape->entries,
		};
		owe(&self->owed_receives, &link->to, self->next_id + i);
	}
	for (u32 i = 0; i < count; i += shape->chain) {
		meter_begin(shape->post_receive);
		require_equal(post_receives(&link->to, &self->receives[i], NULL), 0);
		meter_end(shape->post_receive, 1);
	}
}

static void post_sends(struct bench *self, const struct shape *shape, struct link *link, u32 count)
{
	for (u32 i = 0; i < count; i++) {
		union request *request = &self->requests[i];

		*request = request_to(link, self->kind->opcode, header_bytes(link));
		if ((i + 1) % shape->chain && i + 1 < count)
			request->wr.next = &self->requests[i + 1].wr;
		request->wr.wr_id = self->next_id++;
		if ((i + 1) % shape->signal_every)
			request->wr.send_flags = 0;
		else
			owe(&self->owed_sends, &link->from, request->wr.wr_id);
		if (is_registration(self->kind)) {
			request->registration.mr = self->regions[self->regions_in_use++];
			request->registration.key = request->registration.mr->rkey;
			request->registration.access = ALL_ACCESS;
		} else {
			request->wr.sg_list = self->sources;
			request->wr.num_sge = shape->entries;
			request->wr.ex.imm_data = IMMEDIATE;
		}
	}
	for (u32 i = 0; i < count; i += shape->chain) {
		meter_begin(shape->post_send);
		require_equal(ib_post_send(link->from.qp, &self->requests[i].wr, NULL), 0);
		meter_end(shape->post_send, 1);
	}
}

static void invalidate_regions(struct bench *self)
{
	const struct pair *pair = &self->links[0]->from;

	while (self->regions_in_use) {
		struct ib_send_wr request = { .opcode = IB_WR_LOCAL_INV };

		request.ex.invalidate_rkey = self->regions[--self->regions_in_use]->rkey;
		request.send_flags = self->regions_in_use % BATCH ? 0 : IB_SEND_SIGNALED;
		require_equal(ib_post_send(pair->qp, &request, NULL), 0);
		if (request.send_flags)
			require_completion(pair->sends, 0, IB_WC_SUCCESS);
	}
}

/* The card has done what was posted before it answers a later command. */
static void let_the_card_finish(const struct bench *self)
{
	require_equal(pair_state(&self->links[0]->from), IB_QPS_RTS);
}

static void run_round(struct bench *self, const struct shape *shape)
{
	const struct link *first = self->links[0];
	bool polls = shape->poll_sends || shape->poll_receives;
	u32 groups = polls ? BATCH : 1, count = polls ? shape->signal_every : BATCH;

	for (u32 group = 0; group < groups; group++) {
		struct link *link = self->links[self->next_link++ % shape->qps];

		if (self->kind->completes_as == IB_WC_SEND)
			post_receives_for(self, shape, link, count);
		post_sends(self, shape, link, count);
		if (count == BATCH)
			collect(self, shape, first->to.receives, &self->owed_receives, NULL);
	}
	if (polls)
		let_the_card_finish(self);
	collect(self, shape, first->from.sends, &self->owed_sends, shape->poll_sends);
	collect(self, shape, first->to.receives, &self->owed_receives, shape->poll_receives);
	invalidate_regions(self);
}

/* Every message of a shape moves the same bytes, which are new, to the same place. */
static void run_shape(struct bench *self, struct shape shape)
{
	u32 header = header_bytes(self->links[0]), length = shape.entries * ENTRY_BYTES;
	bool reads = self->kind->opcode == IB_WR_RDMA_READ;
	u8 *source = reads ? self->to->memory : self->from->memory;
	u8 *target = reads ? self->from->memory : self->to->memory + header;

	for (u32 i = 0; i < shape.entries; i++) {
		self->sources[i] = piece(self->from, i * ENTRY_BYTES, ENTRY_BYTES);
		self->targets[i] = piece(self->to, header + i * ENTRY_BYTES, ENTRY_BYTES);
	}
	self->targets[0] = piece(self->to, 0, header + ENTRY_BYTES);
	fill_seeded(source, length);
	for (int round = shape.batch ? POLL_ROUNDS : ROUNDS; round; round--)
		run_round(self, &shape);
	require(is_registration(self->kind) || !memcmp(source, target, length));
	cond_resched();
}

static struct bench *bench_open(const struct route *route)
{
	struct bench *self = allocate(sizeof(*self));

	self->from = end_open(route->from);
	self->to = end_open(route->to);
	return self;
}

static void open_regions(struct bench *self)
{
	struct scatterlist page;

	sg_init_table(&page, 1);
	sg_dma_address(&page) = self->from->dma;
	sg_dma_len(&page) = PAGE_SIZE;
	for (size_t i = 0; i < ARRAY_SIZE(self->regions); i++) {
		self->regions[i] = region_open(self->from, 1);
		require_equal(ib_map_mr_sg(self->regions[i], &page, 1, NULL, PAGE_SIZE), 1);
	}
}

/* Tells whether the card can do this kind. The links last until the case ends. */
static bool prepare(struct bench *self, const struct kind *kind, u32 qps, u32 depth, u32 entries)
{
	struct link_options options = kind->options;

	self->kind = kind;
	if (is_registration(kind) && !has_fast_registration(&self->from->port))
		return false;
	if (is_registration(kind) && !self->regions[0])
		open_regions(self);
	options.cap = (struct ib_qp_cap){ depth, DEPTH, entries, entries };
	options.cq_depth = CQ_DEPTH;
	if (self->links[0] && !memcmp(&options, &self->links[0]->options, sizeof(options)))
		return true;
	self->links[0] = link_between(self->from, self->to, options);
	for (u32 i = 1; i < qps; i++)
		self->links[i] = link_beside(self->links[0]);
	return true;
}

static const char *signalling(u32 every)
{
	return every == 1 ? "all signalled" : "1 in 16 signalled";
}

static void post_send_shapes(struct bench *self, const char *group, u32 entries)
{
	for_each_of(chain, 1, BATCH)
		for_each_of(every, 1, BATCH)
			run_shape(self, (struct shape){
				entries, chain, .qps = 1, .signal_every = every,
				.post_send = label_of("%s/%s/%u entries/%u requests/%s", group,
						      self->kind->name, entries, chain,
						      signalling(every)),
			});
}

static void post_send(const struct route *route)
{
	struct bench *self = bench_open(route);

	meter_attach();
	for_each_of(entries, 1, 2, MOST_USED)
		for (const struct kind *kind = sends; kind < sends + ARRAY_SIZE(sends); kind++)
			if ((entries == 1 || !is_registration(kind)) &&
			    prepare(self, kind, 1, DEPTH, entries))
				post_send_shapes(self, "post_send", entries);
	/* IPoIB and the storage protocols make QPs for far more entries than most requests have. */
	prepare(self, &sends[0], 1, DEPTH, 18);
	post_send_shapes(self, "post_send on a wide QP", 2);
}

static void post_recv(const struct route *route)
{
	struct bench *self = bench_open(route);

	meter_attach();
	for (const struct kind *kind = receives; kind < receives + ARRAY_SIZE(receives); kind++) {
		const char *verb = kind->options.shared ? "post_srq_recv" : "post_recv";

		/* What the sender does makes no difference to the post. */
		if (kind->opcode != IB_WR_SEND || kind->options.global)
			continue;
		for_each_of(entries, 1, 2, MOST_USED) {
			prepare(self, kind, 1, DEPTH, entries);
			for_each_of(chain, 1, BATCH)
				run_shape(self, (struct shape){
					entries, chain, .qps = 1, .signal_every = BATCH,
					.post_receive = label_of("%s/%s/%u entries/%u requests", verb,
								 kind->name, entries, chain),
				});
		}
	}
}

static void poll_sends(const struct route *route)
{
	struct bench *self = bench_open(route);

	for (const struct kind *kind = sends; kind < sends + ARRAY_SIZE(sends); kind++) {
		size_t resources;

		if (!prepare(self, kind, MANY_QPS, BATCH * BATCH, 1))
			continue;
		resources = deferred_count();
		meter_attach();
		for_each_of(batch, 1, BATCH)
			for_each_of(qps, 1, MANY_QPS)
				for_each_of(every, 1, BATCH)
					run_shape(self, (struct shape){
						1, BATCH, batch, qps, every,
						.poll_sends = label_of("poll_cq/%s/%u sends/%u QPs/%s",
								       kind->name, batch, qps,
								       signalling(every)),
					});
		release_to(resources);
	}
}

static void poll_receives(const struct route *route)
{
	struct bench *self = bench_open(route);

	for (const struct kind *kind = receives; kind < receives + ARRAY_SIZE(receives); kind++) {
		size_t resources;

		prepare(self, kind, MANY_QPS, DEPTH, 1);
		resources = deferred_count();
		meter_attach();
		for_each_of(batch, 1, BATCH)
			for_each_of(qps, 1, MANY_QPS)
				run_shape(self, (struct shape){
					1, 1, batch, qps, 1,
					.poll_receives = label_of("poll_cq/%s/%u receives/%u QPs",
								  kind->name, batch, qps),
				});
		release_to(resources);
	}
}

static void poll_empty(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });
	const char *label = label_of("empty poll_cq");
	struct ib_wc completion;

	transfer(link, (struct message){ IB_WR_SEND, 1 });
	meter_attach();
	meter_begin(label);
	for (int i = 0; i < BATCH; i++)
		require_equal(ib_poll_cq(link->to.receives->cq, 1, &completion), 0);
	meter_end(label, BATCH);
}

/* One sample takes in a receive and a send, from their posts to an empty CQ. */
static void footprint(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC, { DEPTH, DEPTH, 1, 1 } });
	struct ib_sge target = piece(link->to.end, 0, ENTRY_BYTES);
	const char *label = label_of("footprint");

	meter_attach();
	for (u32 id = 0; id < ROUNDS; id++) {
		meter_begin(label);
		post_receive(&link->to, id, &target, 1);
		post_simple_send(link, id, ENTRY_BYTES, IB_SEND_SIGNALED);
		require_completion(link->from.sends, id, IB_WC_SUCCESS);
		require_completion(link->to.receives, id, IB_WC_SUCCESS);
		require_no_completion(link->to.receives);
		meter_end(label, 1);
	}
	require(!memcmp(link->from.end->memory, link->to.end->memory, ENTRY_BYTES));
}

const struct test_case hot_path_cases[] = {
	CASE(post_send), CASE(post_recv), CASE(poll_sends), CASE(poll_receives), CASE(poll_empty),
	CASE(footprint), {}
};
