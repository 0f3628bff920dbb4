// The transport over the vendor's runtime, which reports failure by throwing. Nothing escapes.
//
// With OUTRIGGER_ET_FIRMWARE set to a folder of firmware images, the runtime drives the vendor's
// simulator instead of a card.
#include "drivers/et/transport.h"

#include <device-layer/IDeviceLayer.h>
#include <runtime/IRuntime.h>
#include <sw-sysemu/SysEmuOptions.h>

#include <atomic>
#include <cinttypes>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>

namespace {

constexpr size_t granule = 4096;
constexpr auto patience = std::chrono::minutes(10);

// A failure of our own finding, which keeps its status.
struct failure {
    rig_status status;
    rig_why why;
};

template <typename... Values>
[[noreturn]] void fail(rig_status status, const char *format, Values... values) {
    failure thrown{status, {}};
    rig_say(&thrown.why, format, values...);
    throw thrown;
}

// The runtime's messages go on to a stack trace.
int first_line_length(const std::exception &thrown) {
    return static_cast<int>(strcspn(thrown.what(), "\n"));
}

template <typename Work> rig_status guarded(const char *deed, rig_why *why, Work work) noexcept {
    try {
        work();
        return RIG_OK;
    } catch (const failure &thrown) {
        return rig_fail(why, thrown.status, "%s", thrown.why.text);
    } catch (const std::bad_alloc &) {
        return rig_fail(why, RIG_NO_MEMORY, "the host has no memory to %s", deed);
    } catch (const std::exception &thrown) {
        return rig_fail(why, RIG_DEVICE_ERROR, "the ET runtime could not %s: %.*s", deed,
                        first_line_length(thrown), thrown.what());
    } catch (...) {
        return rig_fail(why, RIG_DEVICE_ERROR, "the ET runtime could not %s", deed);
    }
}

// ---- The runtime ------------------------------------------------------------------------------

// A card's device node opens only once, so everything in the process shares one of these.
struct platform {
    std::shared_ptr<dev::IDeviceLayer> layer;
    rt::RuntimePtr runtime;
    bool is_simulated = false;
    std::vector<rt::DeviceId> devices;
    std::vector<std::atomic<size_t>> available; // bytes, on each
};

std::unique_ptr<dev::IDeviceLayer> open_simulator(const std::filesystem::path &folder) {
    auto image = [&](const char *subfolder, const char *name) {
        auto path = folder / subfolder / name;
        if (!std::filesystem::is_regular_file(path))
            fail(RIG_INVALID, "OUTRIGGER_ET_FIRMWARE needs to hold %.250s", path.c_str());
        return path.string();
    };
    emu::SysEmuOptions options{};
    options.bootromTrampolineToBL2ElfPath =
        image("BootromTrampolineToBL2", "BootromTrampolineToBL2.elf");
    options.spBL2ElfPath =
        image("ServiceProcessorBL2/fast-boot", "ServiceProcessorBL2_fast-boot.elf");
    options.machineMinionElfPath = image("MachineMinion", "MachineMinion.elf");
    options.masterMinionElfPath = image("MasterMinion", "MasterMinion.elf");
    options.workerMinionElfPath = image("WorkerMinion", "WorkerMinion.elf");
    options.runDir = std::filesystem::current_path();
    options.maxCycles = UINT64_MAX;
    options.minionShiresMask = (uint64_t{1} << 33) - 1; // the last runs the firmware
    options.puUart0Path = options.puUart1Path = "/dev/null";
    options.spUart0Path = options.spUart1Path = "/dev/null";
    return dev::IDeviceLayer::createSysEmuDeviceLayer(options);
}

std::unique_ptr<dev::IDeviceLayer> open_cards() {
    try {
        return dev::IDeviceLayer::createPcieDeviceLayer();
    } catch (const std::exception &thrown) {
        if (strstr(thrown.what(), strerror(EBUSY)))
            fail(RIG_DEVICE_ERROR, "the ET-SoC1 card is in use by another process: %.*s",
                 first_line_length(thrown), thrown.what());
        throw;
    }
}

// The runtime keeps some memory for itself and does not say how much. Its allocator runs on the
// host, so asking is cheap.
size_t measure_available(rt::IRuntime &runtime, rt::DeviceId device) {
    size_t fits = 0, too_many = runtime.getDeviceProperties(device).memorySize_ / granule + 1;
    while (too_many - fits > 1) {
        size_t tried = (fits + too_many) / 2;
        try {
            runtime.freeDevice(device, runtime.mallocDevice(device, tried * granule));
            fits = tried;
        } catch (const rt::Exception &) {
            too_many = tried;
        }
    }
    return fits * granule;
}

std::string trimmed(const char *setting) {
    std::string text = setting ? setting : "";
    text.erase(text.find_last_not_of(" \t\r\n") + 1);
    return text.erase(0, text.find_first_not_of(" \t\r\n"));
}

std::shared_ptr<platform> start_platform() {
    auto fresh = std::make_shared<platform>();
    std::string firmware = trimmed(getenv("OUTRIGGER_ET_FIRMWARE"));
    fresh->is_simulated = !firmware.empty();
    fresh->layer = fresh->is_simulated ? open_simulator(firmware) : open_cards();
    if (fresh->layer->getDevicesCount() == 0) // which the runtime would take as fatal
        fail(RIG_NOT_FOUND, "there is no ET-SoC1 card: %s does not exist", "/dev/et0_ops");
    fresh->runtime = rt::IRuntime::create(fresh->layer);
    fresh->devices = fresh->runtime->getDevices();
    fresh->available = std::vector<std::atomic<size_t>>(fresh->devices.size());
    for (size_t i = 0; i < fresh->devices.size(); i++)
        fresh->available[i] = measure_available(*fresh->runtime, fresh->devices[i]);
    return fresh;
}

std::shared_ptr<platform> shared_platform() {
    static std::mutex lock;
    static std::weak_ptr<platform> current;
    std::lock_guard held(lock);
    auto found = current.lock();
    if (!found)
        current = found = start_platform();
    return found;
}

} // namespace

// ---- A card -----------------------------------------------------------------------------------

struct rig_et_card {
    std::shared_ptr<platform> shared;
    rt::IRuntime &runtime;
    rt::DeviceId device;
    std::atomic<size_t> &available;
    size_t total;
    rt::StreamId stream;
    std::optional<rt::KernelId> kernel = {};
    size_t kernel_size = 0;
    std::map<uint64_t, size_t> sizes = {};
    std::vector<std::vector<std::byte>> queued = {}; // uploads that nobody has waited for
};

namespace {

std::byte *pointer_to(uint64_t address) {
    return reinterpret_cast<std::byte *>(address);
}

size_t in_granules(size_t size) {
    return (size + granule - 1) / granule * granule;
}

[[noreturn]] void report(const rt::StreamError &error) {
    constexpr uint64_t trap = 1;
    auto contexts = error.errorContext_.value_or(std::vector<rt::ErrorContext>{});
    for (size_t hart = 0; hart < contexts.size(); hart++) {
        const rt::ErrorContext &context = contexts[hart];
        if (error.errorCode_ == rt::DeviceErrorCode::KernelLaunchException &&
            context.hartId_ == hart && context.type_ == trap)
            fail(RIG_DEVICE_ERROR,
                 "on ET-SoC1, hart %zu trapped at 0x%" PRIx64 " with cause %" PRIu64
                 " and value 0x%" PRIx64,
                 hart, context.mepc_, context.mcause_, context.mtval_);
    }
    fail(RIG_DEVICE_ERROR, "ET-SoC1 reported %s", std::to_string(error.errorCode_).c_str());
}

// The runtime's wait says that the work has ended, not that it succeeded.
void finish_stream(rig_et_card *card) {
    bool has_ended = card->runtime.waitForStream(card->stream, patience);
    if (!has_ended) {
        card->runtime.abortStream(card->stream);
        card->runtime.waitForStream(card->stream, patience);
    }
    card->queued.clear();
    auto errors = card->runtime.retrieveStreamErrors(card->stream);
    if (!has_ended)
        fail(RIG_DEVICE_ERROR, "ET-SoC1 did not finish in %d minutes, and was stopped",
             static_cast<int>(patience.count()));
    if (!errors.empty())
        report(errors.front());
}

rig_status open_card(int index, rig_et_card **out_card, rig_et_properties *properties,
                     rig_why *why) {
    return guarded("open the card", why, [&] {
        auto shared = shared_platform();
        if (index < 0 || static_cast<size_t>(index) >= shared->devices.size())
            fail(RIG_NOT_FOUND, "there is no et:%d; the last card is et:%zu", index,
                 shared->devices.size() - 1);
        rt::IRuntime &runtime = *shared->runtime;
        rt::DeviceId device = shared->devices[index];
        rt::DeviceProperties found = runtime.getDeviceProperties(device);
        *properties = {{}, shared->is_simulated, found.computeMinionShireMask_, found.frequency_};
        snprintf(properties->name, sizeof properties->name, "ET-SoC1%s",
                 shared->is_simulated ? " on the vendor's simulator" : "");
        *out_card = new rig_et_card{shared,
                                    runtime,
                                    device,
                                    shared->available[index],
                                    found.memorySize_,
                                    runtime.createStream(device)};
    });
}

void unload(rig_et_card *card) {
    if (card->kernel)
        card->runtime.unloadCode(*card->kernel);
    card->available += card->kernel_size;
    card->kernel.reset();
    card->kernel_size = 0;
}

void close_card(rig_et_card *card) {
    guarded("finish", nullptr, [&] { finish_stream(card); });
    guarded("close the card", nullptr, [&] {
        std::unique_ptr<rig_et_card> owned(card);
        unload(card);
        card->runtime.destroyStream(card->stream);
    });
}

void report_memory(rig_et_card *card, size_t *out_free, size_t *out_total) {
    *out_free = card->available;
    *out_total = card->total;
}

rig_status alloc_block(rig_et_card *card, size_t size, uint64_t *out_address, rig_why *why) {
    return guarded("allocate memory", why, [&] {
        std::byte *block = nullptr;
        try {
            if (size <= card->available)
                block = card->runtime.mallocDevice(card->device, size);
        } catch (const rt::Exception &) { // what is free is in smaller pieces
        }
        if (!block)
            fail(RIG_NO_MEMORY, "cannot allocate %.1f MiB on ET-SoC1 (%.1f MiB are free)",
                 static_cast<double>(size) / (1 << 20),
                 static_cast<double>(card->available) / (1 << 20));
        *out_address = reinterpret_cast<uint64_t>(block);
        card->available -= card->sizes[*out_address] = in_granules(size);
    });
}

void free_block(rig_et_card *card, uint64_t address) {
    guarded("free memory", nullptr, [&] {
        card->runtime.waitForStream(card->stream, patience); // any error waits for the next call
        card->runtime.freeDevice(card->device, pointer_to(address));
        card->available += card->sizes[address];
        card->sizes.erase(address);
    });
}

// A wait costs about as much as a launch, so small uploads are copied and left on the stream.
rig_status upload(rig_et_card *card, uint64_t to, const void *from, size_t size, rig_why *why) {
    constexpr size_t largest_queued = 256 << 10, most_queued = 32;
    return guarded("copy to the card", why, [&] {
        auto bytes = static_cast<const std::byte *>(from);
        bool is_queued = size <= largest_queued && card->queued.size() < most_queued;
        if (is_queued)
            bytes = card->queued.emplace_back(bytes, bytes + size).data();
        card->runtime.memcpyHostToDevice(card->stream, bytes, pointer_to(to), size, true);
        if (!is_queued)
            finish_stream(card);
    });
}

rig_status download(rig_et_card *card, void *to, uint64_t from, size_t size, rig_why *why) {
    return guarded("copy from the card", why, [&] {
        card->runtime.memcpyDeviceToHost(card->stream, pointer_to(from),
                                         static_cast<std::byte *>(to), size, true);
        finish_stream(card);
    });
}

rig_status load(rig_et_card *card, const void *image, size_t size, rig_why *why) {
    return guarded("load the kernels", why, [&] {
        unload(card);
        card->kernel =
            card->runtime.loadCode(card->stream, static_cast<const std::byte *>(image), size)
                .kernel_;
        card->available -= card->kernel_size = in_granules(size);
        finish_stream(card);
    });
}

rig_status launch(rig_et_card *card, uint32_t shire_mask, const void *arguments, size_t size,
                  rig_et_outcome *, rig_why *why) {
    return guarded("launch the kernels", why, [&] {
        rt::KernelLaunchOptions options;
        options.setShireMask(shire_mask);
        options.setBarrier(true);
        card->runtime.kernelLaunch(card->stream, card->kernel.value(),
                                   static_cast<const std::byte *>(arguments), size, options);
        finish_stream(card);
    });
}

} // namespace

const rig_et_transport *rig_et_transport_entry() {
    static const rig_et_transport transport = {RIG_ET_TRANSPORT_VERSION,
                                               open_card,
                                               close_card,
                                               report_memory,
                                               alloc_block,
                                               free_block,
                                               upload,
                                               download,
                                               load,
                                               launch};
    return &transport;
}
