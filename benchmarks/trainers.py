"""verl's and OpenRLHF's own calling code, on the CPU, with our rewards.

    pip install torch transformers aiohttp codetiming hydra-core pillow pylatexenc ray tensordict
    pip install --no-deps verl==0.9.1 openrlhf==0.11.2
    python benchmarks/trainers.py

Generation needs a GPU, so the responses are given. The provider is simulated.
"""

import asyncio
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import harness
import numpy as np
import torch
from omegaconf import OmegaConf
from service import MODEL, serving
from transformers import AutoTokenizer

TOKENIZER = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
QUESTION = "Name a prime number that is larger than five, and say why it is one."
PROMPT = TOKENIZER.apply_chat_template(
    [{"role": "user", "content": QUESTION}], tokenize=False, add_generation_prompt=True
)
RESPONSES = [
    "So.</think><q=10> Seven.",
    "So.</think><q=4> Nine.",
    "<q=10> Hm.</think><q=7> Eleven.",
]
RIGHT = [1, 3 / 9, 6 / 9]


def tokens(text):
    return TOKENIZER(text, add_special_tokens=False)["input_ids"]


def check(name, rewards):
    assert np.allclose(rewards, RIGHT), rewards
    harness.row(name, ", ".join(f"{reward:.3f}" for reward in rewards))


def rollouts():
    from verl import DataProto

    count = len(RESPONSES)
    asked = TOKENIZER([PROMPT] * count, return_tensors="pt")
    said = TOKENIZER(RESPONSES, padding=True, padding_side="right", return_tensors="pt")
    tensors = {
        "prompts": asked["input_ids"],
        "responses": said["input_ids"],
        "attention_mask": torch.cat([asked["attention_mask"], said["attention_mask"]], 1),
    }
    others = {
        "data_source": ["primes"] * count,
        "reward_model": [{"ground_truth": "7"} for _ in RESPONSES],
        "extra_info": [{"prompt": QUESTION} for _ in RESPONSES],
    }
    return DataProto.from_dict(tensors, {k: np.array(v, dtype=object) for k, v in others.items()})


async def with_verl(provider, folder):
    """verl's default settings and the guide's lines, loaded as its reward workers load them."""
    import verl
    from verl.trainer.ppo.reward import load_reward_manager

    reward = OmegaConf.load(Path(verl.__file__).parent / "trainer/config/reward/reward.yaml")
    reward.custom_reward_function = {
        "path": "pkg://judgeline.rewards.verl",
        "name": "compute_score",
        "reward_kwargs": {"model": [MODEL], "base_url": provider.url, "cache": folder},
    }
    manager = load_reward_manager(OmegaConf.create({"reward": reward}), TOKENIZER)
    data = rollouts()
    scored = await asyncio.gather(*(manager.run_single(data[i : i + 1]) for i in range(len(data))))
    check(f"verl, {reward.reward_manager.name}", [one["reward_score"] for one in scored])


async def with_openrlhf(name, url, max_length):
    from openrlhf.utils.agent import SingleTurnAgentExecutor

    async def rollout(response):
        async def generate(*arguments, **keywords):
            ids = [*tokens(response), TOKENIZER.eos_token_id]
            return SimpleNamespace(outputs=[SimpleNamespace(token_ids=ids, finish_reason="stop")])

        sampling = SimpleNamespace(max_tokens=32, logprobs=None)
        executor = SingleTurnAgentExecutor(f"{url}/get_reward")
        engine = SimpleNamespace(generate=generate)
        output = await executor.execute(PROMPT, "7", sampling, max_length, TOKENIZER, engine)
        # As its sample generator takes them.
        for value in (output["scores"], *output["extra_logs"].values()):
            torch.tensor([value]).item()
        return torch.tensor([output["reward"]]).item()

    check(name, await asyncio.gather(*map(rollout, RESPONSES)))


def main():
    harness.header("Caller", "Rewards")
    os.environ["JUDGELINE_TOKEN"] = "example"
    with harness.simulator("--latency", 0.05) as provider, tempfile.TemporaryDirectory() as folder:
        asyncio.run(with_verl(provider, folder))
        with serving(provider) as (url, _):
            url = url.replace("//", "//openrlhf:example@")
            asyncio.run(with_openrlhf("OpenRLHF", url, 1024))
            asyncio.run(with_openrlhf("OpenRLHF, with its prompt cut short", url, 50))


if __name__ == "__main__":
    main()
