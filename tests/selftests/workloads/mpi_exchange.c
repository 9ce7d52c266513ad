// SPDX-License-Identifier: GPL-2.0
/* Two MPI ranks swap messages of every protocol's size, reduce, and compare every word. */

#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_WORDS (1 << 20)

static unsigned int sent[MAX_WORDS], received[MAX_WORDS];

static unsigned int word(int rank, int count, int index)
{
	return (index + 1) * 2654435761u + count * 40503u + rank;
}

static void compare(const char *operation, int count, int index, unsigned int expected)
{
	if (received[index] == expected)
		return;
	fprintf(stderr, "%s of %d words: word %d is %#x, not %#x\n", operation, count, index,
		received[index], expected);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv)
{
	char host[64];
	int rank;

	/* MPI's default handler ends the job at any error. */
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int count = 1; count <= MAX_WORDS; count = 5 * count + 2) {
		for (int index = 0; index < count; index++)
			sent[index] = word(rank, count, index);
		MPI_Sendrecv(sent, count, MPI_UNSIGNED, !rank, 0, received, count, MPI_UNSIGNED, !rank,
			     0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		for (int index = 0; index < count; index++)
			compare("exchange", count, index, word(!rank, count, index));
		MPI_Allreduce(sent, received, count, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
		for (int index = 0; index < count; index++)
			compare("sum", count, index, word(0, count, index) + word(1, count, index));
	}
	gethostname(host, sizeof(host));
	printf("rank %d on %s: verified\n", rank, host);
	return MPI_Finalize();
}
