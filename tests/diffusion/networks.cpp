// networks vae|unet SIDE REPEATS FILE
//
// Runs one of stable-diffusion.cpp's networks, with random weights, on the backend that it chooses
// for itself. SIDE is the latent's. Prints each run's seconds, and saves the result as floats.
#include "auto_encoder_kl.hpp"
#include "unet.hpp"

#include <chrono>
#include <random>
#include <thread>

static std::minstd_rand generator;

static float noise() {
    return std::uniform_real_distribution<float>(-1.7F, 1.7F)(generator);
}

static sd::Tensor<float> random_tensor(const std::vector<int64_t> &shape) {
    sd::Tensor<float> tensor(shape);
    for (int64_t i = 0; i < tensor.numel(); i++)
        tensor[i] = noise();
    return tensor;
}

template <typename Network> static void fill_weights(Network &network) {
    std::map<std::string, ggml_tensor *> tensors;
    network.alloc_params_buffer();
    network.get_param_tensors(tensors, "");
    for (auto &[name, tensor] : tensors) {
        int64_t count = ggml_nelements(tensor), n_terms = count / tensor->ne[ggml_n_dims(tensor) - 1];
        float centre = n_terms == 1 && ends_with(name, "weight") ? 1 : 0;
        float size = n_terms == 1 ? 0.05F : 1 / std::sqrt((float)n_terms);
        std::vector<float> values(count);
        for (float &value : values)
            value = centre + size * noise();
        std::vector<ggml_fp16_t> halves(count);
        ggml_fp32_to_fp16_row(values.data(), halves.data(), count);
        const void *bytes = tensor->type == GGML_TYPE_F16 ? (void *)halves.data() : values.data();
        ggml_backend_tensor_set(tensor, bytes, 0, ggml_nbytes(tensor));
    }
}

static int repeat(const std::function<sd::Tensor<float>()> &compute, int count, const char *path) {
    sd::Tensor<float> result;
    for (int i = 0; i < count; i++) {
        auto start = std::chrono::steady_clock::now();
        result = compute();
        printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    std::ofstream(path, std::ios::binary).write((const char *)result.data(), result.numel() * sizeof(float));
    return result.empty();
}

int main(int argc, char **argv) {
    if (argc != 5)
        return 2;
    int side = std::stoi(argv[2]), count = std::stoi(argv[3]);
    int n_threads = (int)std::thread::hardware_concurrency();
    ggml_backend_t backend = sd_get_default_backend();
    sd::Tensor<float> latent = random_tensor({side, side, 4, 1});
    if (std::string(argv[1]) == "vae") {
        AutoEncoderKL vae(backend, false, {}, "", true);
        fill_weights(vae);
        return repeat([&] { return vae._compute(n_threads, latent, true); }, count, argv[4]);
    }
    UNetModelRunner unet(backend, false, {}, "", VERSION_SD1_TINY_UNET);
    fill_weights(unet);
    sd::Tensor<float> step({1}), prompt = random_tensor({768, 77, 1});
    step[0] = 500;
    return repeat([&] { return unet.compute(n_threads, latent, step, prompt); }, count, argv[4]);
}
