// SPDX-License-Identifier: GPL-2.0-only
/* Times checked all-reduces of the distribution's Gloo over ibverbs, with a thread a rank. */
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

#include <gloo/allreduce_halving_doubling.h>
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/hash_store.h>
#include <gloo/transport/ibverbs/device.h>

/* Gloo's ACK timeout, 67 ms, is meant for links 10,000 times as fast as the testbed's. */
#define ACK_TIMEOUT 20

using Clock = std::chrono::steady_clock;

static gloo::rendezvous::HashStore store;
static pthread_barrier_t barrier;
static std::atomic<size_t> nr_wrong;
static Clock::time_point began;
static std::vector<double> seconds; /* of each round */
static long rounds = 1;
static double gap; /* seconds */

/* Stands between Gloo and libibverbs, and changes nothing else. */
extern "C" int ibv_modify_qp(ibv_qp *qp, ibv_qp_attr *attr, int mask)
{
	static const auto real = (decltype(&ibv_modify_qp))dlsym(RTLD_NEXT, "ibv_modify_qp");

	attr->timeout = ACK_TIMEOUT;
	return real(qp, attr, mask);
}

/* True on one rank. */
static bool ranks_meet()
{
	return pthread_barrier_wait(&barrier) != 0;
}

static void round_run(gloo::Algorithm &allreduce, std::vector<uint64_t> &data, int rank, int size)
{
	for (size_t i = 0; i < data.size(); i++)
		data[i] = (i + 1) * (rank + 1);
	if (ranks_meet())
		began = Clock::now();
	ranks_meet();
	allreduce.run();
	if (ranks_meet())
		seconds.push_back(std::chrono::duration<double>(Clock::now() - began).count());
	for (size_t i = 0; i < data.size(); i++)
		nr_wrong += data[i] != (i + 1) * size * (size + 1) / 2;
}

template <class Allreduce> static void rank_run(int rank, int size, int count, std::string nic)
{
	size_t colon = nic.find(':');
	auto device = gloo::transport::ibverbs::CreateDevice(
		{ nic.substr(0, colon), 1, std::stoi(nic.substr(colon + 1)) });
	auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
	std::vector<uint64_t> data(count);

	context->setTimeout(std::chrono::minutes(5));
	context->connectFullMesh(store, device);
	/* What Gloo sends to a QP that is not yet connected is lost. */
	ranks_meet();
	Allreduce allreduce(context, { data.data() }, count);

	for (long round = 0; round < rounds; round++) {
		std::this_thread::sleep_for(std::chrono::duration<double>(round ? gap : 0));
		round_run(allreduce, data, rank, size);
	}
	if (!ranks_meet())
		pause();
	printf("{\"ok\":%s,\"seconds\":%.6f,\"rounds\":", nr_wrong ? "false" : "true",
	       seconds.back());
	for (size_t i = 0; i < seconds.size(); i++)
		printf("%c%.6f", i ? ',' : '[', seconds[i]);
	puts("]}");
	fflush(stdout);
	/* Gloo's destructors abort if a last notification is still unacknowledged. */
	_exit(nr_wrong != 0);
}

int main(int argc, char **argv)
{
	for (int option; (option = getopt(argc, argv, "r:g:")) != -1;) {
		rounds = option == 'r' ? strtol(optarg, nullptr, 0) : option == 'g' ? rounds : 0;
		gap = option == 'g' ? strtod(optarg, nullptr) : gap;
	}
	argc -= optind - 1;
	argv += optind - 1;

	int size = argc - 3, count = size > 1 ? (int)(strtol(argv[2], nullptr, 0) / 8) : 0;
	std::string name = count > 0 && rounds > 0 ? argv[1] : "";
	std::vector<std::thread> ranks;

	if (name != "ring" && name != "halving-doubling") {
		fputs("Usage: rocemp-gloo [-r ROUNDS] [-g GAP] ring|halving-doubling BYTES "
		      "DEVICE:GID_INDEX...\n",
		      stderr);
		return 2;
	}
	pthread_barrier_init(&barrier, nullptr, size);
	ranks.reserve(size);
	for (int rank = 0; rank < size; rank++)
		ranks.emplace_back(name == "ring" ?
					   rank_run<gloo::AllreduceRingChunked<uint64_t>> :
					   rank_run<gloo::AllreduceHalvingDoubling<uint64_t>>,
				   rank, size, count, argv[3 + rank]);
	for (auto &rank : ranks)
		rank.join();
}
