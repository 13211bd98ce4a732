//! Headless Chromium, driven over WebDriver.

use std::process::Command;
use std::sync::LazyLock;

use olm_e2e::{Process, Request, Value, free_port, json, scratch_dir, tools, until, until_some};
use parking_lot::{Mutex, MutexGuard};
use tempfile::TempDir;

/// WebDriver's name for the reference to an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    "--window-size=1280,900",
];

pub struct Browser {
    session: String,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    /// The one browser, for as long as the guard lives. Starting it costs more than any test.
    pub fn take() -> MutexGuard<'static, Self> {
        static BROWSER: LazyLock<Mutex<Browser>> = LazyLock::new(|| Mutex::new(Browser::start()));
        BROWSER.lock()
    }

    fn start() -> Self {
        let [chromium, driver] = tools::browser().expect("chromium and chromedriver are on PATH");
        let (profile, port) = (scratch_dir("chromium"), free_port());
        let mut command = Command::new(driver);
        command.arg(format!("--port={port}"));
        let driver = Process::spawn(command, &profile.path().join("chromedriver.log"));
        let url = format!("http://127.0.0.1:{port}");
        driver.wait_until("chromedriver", || Request::get(&format!("{url}/status")).succeeds());

        let mut flags = FLAGS.map(String::from).to_vec();
        flags.push(format!("--user-data-dir={}", profile.path().join("profile").display()));
        // Chromium refuses to start its sandbox as root.
        flags.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".to_owned()));
        let wanted = json!({"goog:chromeOptions": {"binary": chromium, "args": flags}});
        let request = Request::new("POST", &format!("{url}/session"));
        let reply = request.json(&json!({"capabilities": {"alwaysMatch": wanted}})).send().json();
        let id = reply["value"]["sessionId"].as_str().unwrap_or_else(|| panic!("no session: {reply}"));
        Self { session: format!("{url}/session/{id}"), _driver: driver, _profile: profile }
    }

    fn command(&self, path: &str, body: Value) -> Result<Value, Value> {
        let reply = Request::new("POST", &format!("{}/{path}", self.session)).json(&body).send();
        let value = reply.json()["value"].take();
        if reply.status == 200 { Ok(value) } else { Err(value) }
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.command("url", json!({"url": url})).expect("the page opens");
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.try_eval(expression).expect("the expression has a value")
    }

    fn try_eval(&self, expression: &str) -> Result<Value, Value> {
        self.command("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until an expression is true. Pages may come and go meanwhile.
    #[track_caller]
    pub fn wait(&self, expression: &str) {
        until(expression, || self.try_eval(expression) == Ok(json!(true)));
    }

    /// Waits until the page shows this text.
    #[track_caller]
    pub fn sees(&self, text: &str) {
        self.wait(&format!("document.body.innerText.includes({})", json!(text)));
    }

    /// Waits for the element, since a live region may be replaced between finding it and using it.
    #[track_caller]
    fn act(&self, using: &str, selector: &str, action: &str, body: Value) {
        until_some(selector, || {
            let element = self.command("element", json!({"using": using, "value": selector})).ok()?;
            // The driver takes an element under the sticky header to be in view, and then can't click it.
            let script = "arguments[0].scrollIntoView({block: 'center'})";
            self.command("execute/sync", json!({"script": script, "args": [element]})).ok()?;
            self.command(&format!("element/{}/{action}", element[ELEMENT].as_str()?), body.clone()).ok()
        });
    }

    /// Clicks the link, button or other element that has just this text.
    #[track_caller]
    pub fn click(&self, text: &str) {
        self.act("xpath", &format!("//body//*[normalize-space(text())='{text}']"), "click", json!({}));
    }

    /// Waits until the clipboard holds text, and gives that.
    #[track_caller]
    pub fn clipboard(&self) -> String {
        let leave = json!({"descriptor": {"name": "clipboard-read"}, "state": "granted"});
        self.command("permissions", leave).expect("the clipboard may be read");
        until_some("text on the clipboard", || {
            let text = self.try_eval("navigator.clipboard.readText()").ok()?;
            text.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
        })
    }

    /// Types into the field of this name, in place of what it has.
    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) {
        let field = format!("[name='{name}']:not([type=hidden])");
        self.act("css selector", &field, "clear", json!({}));
        self.act("css selector", &field, "value", json!({"text": text}));
    }

    /// The text of the first element that a selector finds, once there is one.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        let expression =
            format!("(it => it.value ?? it.textContent)(document.querySelector({}))", json!(selector));
        until_some(selector, || self.try_eval(&expression).ok()?.as_str().map(str::to_owned))
    }

    /// Checks that the page, as it is now, needs no sideways scrolling on a phone.
    #[track_caller]
    pub fn fits_a_phone(&self) {
        let emulate = |command: &str, params: Value| {
            self.command("goog/cdp/execute", json!({"cmd": command, "params": params}))
        };
        let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false});
        emulate("Emulation.setDeviceMetricsOverride", phone).expect("a phone can be emulated");
        let overflow = "it => it.scrollWidth - it.clientWidth";
        let wider = self.eval(&format!("Math.max(...Array.from(document.querySelectorAll('html, .top nav, #versions .scroll'), {overflow}))"));
        emulate("Emulation.clearDeviceMetricsOverride", json!({})).expect("that can be ended");
        assert_eq!(wider, 0, "{}", self.eval("location.href"));
    }
}
