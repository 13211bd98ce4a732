//! Runs the commands of docs/tutorial.md, and holds them to the output that it shows.

use std::process::Command;
use std::{env, fs};

use olm_e2e::{World, scratch_dir, tools};

#[test]
fn the_tutorial_does_what_it_says() {
    let (world, folder) = (World::shared(), scratch_dir("tutorial"));
    let page = fs::read_to_string(tools::repository().join("docs/tutorial.md")).unwrap();
    let programs = [tools::binary("kubectl-operator"), tools::find("kubectl").unwrap()];
    let folders = programs.iter().filter_map(|program| Some(program.parent()?.to_owned()));
    let path = env::join_paths(folders.chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let plugin = world.plugin().command(&[]);

    let (mut said, mut checked) = (String::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => {
                let mut shell = Command::new("sh");
                shell.args(["-euc", script]).current_dir(folder.path());
                shell.envs(plugin.get_envs().filter_map(|(name, value)| Some((name, value?))));
                shell.env("PATH", &path).env("REGISTRY", format!("{}/tutorial", world.registry.host));
                let output = shell.output().unwrap();
                said = String::from_utf8_lossy(&output.stdout).into_owned();
                assert!(
                    output.status.success(),
                    "{script}\n{said}{}",
                    String::from_utf8_lossy(&output.stderr)
                );
            }
            ("text", shown) => {
                assert!(
                    said.contains(shown),
                    "the tutorial shows:\n{shown}\nbut the commands print:\n{said}"
                );
                checked += 1;
            }
            _ => {}
        }
    }
    assert!(checked > 0);
}
